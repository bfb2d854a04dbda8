#include "controller/frontend/unixctl/commands.h"

#include "absl/strings/str_format.h"
#include "controller/frontend/stream/json_rpc.h"
#include "datapath/base/status_macros.h"

namespace flowtier::unixctl {
namespace {

constexpr size_t kLongestRequest = 1 << 20;

absl::StatusOr<std::string> RunRequest(const Commands& commands, const Json& request) {
  const Json& method = Member(request, "method");
  const Json& parameters = Member(request, "params");
  if (!method.is_string() || !parameters.is_array() ||
      !std::ranges::all_of(parameters, &Json::is_string))
    return UsageError("a request needs a method, and strings for parameters");
  return commands.Run(method, parameters.get<std::vector<std::string>>());
}

}  // namespace

Commands::Commands() {
  Add("list-commands", {"", 0, 0, [this](Arguments) {
                          std::string text = "The available commands are:\n";
                          for (const auto& [name, command] : commands_)
                            absl::StrAppendFormat(&text, "  %-23s %s\n", name, command.usage);
                          return text;
                        }});
}

absl::StatusOr<std::string> Commands::Run(const std::string& name, Arguments arguments) const {
  const auto found = commands_.find(name);
  if (found == commands_.end())
    return UsageError(
        "\"", name,
        "\" is not a valid command (use \"list-commands\" to see a list of valid commands)");
  const Command& command = found->second;
  if (arguments.size() < command.least || arguments.size() > command.most)
    return UsageError("usage: ", name, " ", command.usage);
  return command.run(arguments);
}

absl::Status Commands::Serve(Stream& stream) const {
  JsonRpc rpc(stream, kLongestRequest);
  for (;;) {
    ASSIGN_OR_RETURN(const std::optional<Json> request, rpc.Receive());
    if (request) {
      const absl::StatusOr<std::string> answer = RunRequest(*this, *request);
      answer.ok() ? rpc.Reply(*request, *answer)
                  : rpc.Reply(*request, nullptr, absl::StrCat(answer.status().message(), "\n"));
      RETURN_IF_ERROR(stream.Drain());
      continue;
    }
    RETURN_IF_ERROR(stream.Wait(absl::InfiniteDuration()));
  }
}

}  // namespace flowtier::unixctl
