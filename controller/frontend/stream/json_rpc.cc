#include "controller/frontend/stream/json_rpc.h"

#include "absl/strings/ascii.h"
#include "datapath/base/status_macros.h"

namespace flowtier {

const Json& Member(const Json& object, absl::string_view name) {
  static const auto* const kNull = new Json();
  const auto found = object.find(std::string_view(name.data(), name.size()));
  return found != object.end() ? *found : *kNull;
}

absl::StatusOr<size_t> JsonSplitter::Split(absl::string_view input) {
  constexpr int kDeepest = 64;
  while (read_ < input.size()) {
    const char c = input[read_++];
    if (read_ > longest_)
      return absl::ResourceExhaustedError(
          absl::StrCat("a message is longer than ", longest_, " bytes"));
    if (quoted_) {
      quoted_ = escaped_ || c != '"';
      escaped_ = !escaped_ && c == '\\';
    } else if (depth_ == 0 && c != '{' && !absl::ascii_isspace(c)) {
      return absl::InvalidArgumentError("a message is not a JSON object");
    } else if (c == '"') {
      quoted_ = true;
    } else if (c == '{' || c == '[') {
      if (++depth_ > kDeepest) return absl::InvalidArgumentError("a message is nested too deeply");
    } else if ((c == '}' || c == ']') && --depth_ == 0) {
      return std::exchange(read_, 0);
    }
  }
  return 0;
}

absl::StatusOr<std::optional<Json>> JsonRpc::Receive() {
  while (true) {
    ASSIGN_OR_RETURN(const size_t length, splitter_.Split(stream_.Input()));
    if (length == 0) {
      ASSIGN_OR_RETURN(const bool has_more, stream_.Exchange());
      if (!has_more) return std::optional<Json>();
      continue;
    }
    Json message =
        Json::parse(stream_.Input().substr(0, length), nullptr, /*allow_exceptions=*/false);
    stream_.Consume(length);
    if (message.is_discarded()) return absl::InvalidArgumentError("a message is not valid JSON");
    if (Member(message, "method") != "echo") return std::optional(std::move(message));
    Reply(message, Member(message, "params"));
  }
}

void JsonRpc::Request(const char* method, Json params, Json id) {
  Send({{"method", method}, {"params", std::move(params)}, {"id", std::move(id)}});
}

void JsonRpc::Reply(const Json& request, Json result, Json error) {
  Send({{"result", std::move(result)}, {"error", std::move(error)}, {"id", Member(request, "id")}});
}

void JsonRpc::Send(const Json& message) {
  stream_.Output() += message.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace flowtier
