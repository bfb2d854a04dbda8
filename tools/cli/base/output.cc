#include "tools/cli/base/output.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <optional>

#include "absl/strings/str_format.h"
#include "datapath/base/status_macros.h"

namespace flowtier::cli {
namespace {

struct Character {
  char32_t code;
  size_t bytes;
};

// The first character of `text`, unless it is not UTF-8.
std::optional<Character> FirstCharacter(absl::string_view text) {
  const uint8_t lead = text.front();
  const size_t bytes = std::countl_one(lead);
  if (bytes == 0) return Character{lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return std::nullopt;
  char32_t code = lead & 0x7f >> bytes;
  for (const uint8_t next : text.substr(1, bytes - 1)) {
    if (next >> 6 != 0b10) return std::nullopt;
    code = code << 6 | (next & 0x3f);
  }
  constexpr char32_t kLeastOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kLeastOfLength[bytes] || surrogate || code > 0x10ffff) return std::nullopt;
  return Character{code, bytes};
}

bool IsControl(char32_t code) { return code < 0x20 || (code >= 0x7f && code < 0xa0); }

absl::StatusOr<std::string> ToJson(const google::protobuf::Message& reply, bool indent) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = indent;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(reply, &json, options);
  if (!status.ok()) return absl::InternalError("cannot print JSON: " + status.ToString());
  return json;
}

absl::Status PrintAsJson(const google::protobuf::Message& reply, bool indent) {
  absl::StatusOr<std::string> json = ToJson(reply, indent);
  if (!json.ok()) return json.status();
  if (!indent) *json += '\n';
  std::fputs(json->c_str(), stdout);
  return absl::OkStatus();
}

}  // namespace

bool IsUtf8(absl::string_view text) {
  while (!text.empty()) {
    const std::optional<Character> first = FirstCharacter(text);
    if (!first) return false;
    text.remove_prefix(first->bytes);
  }
  return true;
}

std::string Printable(absl::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }))
    return std::string(text);
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const std::optional<Character> first = FirstCharacter(text);
    const bool safe = first && !IsControl(first->code);
    if (safe) {
      out.append(text.data(), first->bytes);
    } else {
      absl::StrAppendFormat(&out, "\\x%02x", static_cast<uint8_t>(text.front()));
    }
    text.remove_prefix(safe ? first->bytes : 1);
  }
  return out;
}

void PrintLine(absl::string_view line) { std::puts(Printable(line).c_str()); }

void PrintDiagnostic(absl::string_view line) {
  std::fprintf(stderr, "flowtier: %s\n", Printable(line).c_str());
}

absl::StatusOr<std::string> JsonOf(const google::protobuf::Message& message) {
  return ToJson(message, false);
}

absl::Status PrintJson(const google::protobuf::Message& reply) { return PrintAsJson(reply, true); }

absl::Status PrintJsonLine(const google::protobuf::Message& reply) {
  return PrintAsJson(reply, false);
}

JsonList::JsonList(const google::protobuf::Message& reply, Amend amend)
    : part_(reply.New()), field_(reply.GetDescriptor()->field(0)), amend_(std::move(amend)) {}

absl::Status JsonList::Add(const google::protobuf::Message& element) {
  constexpr int kInPart = 128;
  const google::protobuf::Reflection& reflection = *part_->GetReflection();
  if (reflection.FieldSize(*part_, field_) == kInPart) RETURN_IF_ERROR(PrintPart());
  reflection.AddMessage(part_.get(), field_)->CopyFrom(element);
  return absl::OkStatus();
}

absl::Status JsonList::End() {
  if (part_->GetReflection()->FieldSize(*part_, field_) == 0) return PrintJson(*part_);
  RETURN_IF_ERROR(PrintPart());
  std::fputs("\n ]\n}\n", stdout);
  return absl::OkStatus();
}

absl::Status JsonList::PrintPart() {
  ASSIGN_OR_RETURN(std::string json, ToJson(*part_, /*indent=*/true));
  if (amend_) amend_(*part_, json);
  part_->Clear();
  json.resize(json.rfind("\n ]"));
  if (std::exchange(begun_, true)) json.replace(0, json.find('[') + 1, ",");
  std::fputs(json.c_str(), stdout);
  return absl::OkStatus();
}

absl::Status FlushOutput() {
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot write the output");
}

void Table::Add(Row row) {
  while (!row.empty() && row.back().empty()) row.pop_back();
  widths_.resize(std::max(widths_.size(), row.size()));
  for (size_t i = 0; i < row.size(); ++i) {
    row[i] = row[i].empty() ? "-" : Printable(row[i]);
    widths_[i] = std::max(widths_[i], row[i].size());
  }
  rows_.push_back(std::move(row));
}

std::vector<std::string> Table::Lines() const {
  constexpr size_t kGap = 2;
  std::vector<std::string> lines;
  for (const Row& row : rows_) {
    std::string& line = lines.emplace_back();
    for (size_t i = 0; i < row.size(); ++i) {
      line += row[i];
      if (i + 1 < row.size()) line.append(widths_[i] - row[i].size() + kGap, ' ');
    }
  }
  return lines;
}

void Table::Print() const {
  for (const std::string& line : Lines()) PrintLine(line);
}

}  // namespace flowtier::cli
