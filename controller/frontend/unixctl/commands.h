// Commands: what ovs-appctl can ask, and its protocol. Thread-safe once all have been added.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_UNIXCTL_COMMANDS_H_
#define FLOWTIER_CONTROLLER_FRONTEND_UNIXCTL_COMMANDS_H_

#include <functional>
#include <map>
#include <string>

#include "absl/strings/match.h"
#include "controller/frontend/stream/stream.h"
#include "controller/switch/switch.h"

namespace flowtier::unixctl {

using Arguments = absl::Span<const std::string>;

struct Command {
  const char* usage;  // Of its arguments.
  size_t least;
  size_t most;
  std::function<absl::StatusOr<std::string>(Arguments)> run;
};

class Commands {
 public:
  Commands();

  void Add(const std::string& name, Command command) {
    commands_.emplace(name, std::move(command));
  }

  absl::StatusOr<std::string> Run(const std::string& name, Arguments arguments) const;

  // One connection. Returns why it has ended.
  absl::Status Serve(Stream& stream) const;

 private:
  std::map<std::string, Command> commands_;
};

void AddConnectionCommands(Commands& commands, Switch& the_switch);
void AddFlowCommands(Commands& commands, Switch& the_switch);
void AddBridgeCommands(Commands& commands, Switch& the_switch);

template <typename... Parts>
absl::Status UsageError(const Parts&... words) {
  return absl::InvalidArgumentError(absl::StrCat(words...));
}

// Scripts may name a datapath, such as system@ovs-system. Every such name means the switch.
inline bool IsDatapath(absl::string_view argument) {
  return absl::StrContains(argument, '@') || argument == "ovs-system" || argument == "ovs-netdev";
}

}  // namespace flowtier::unixctl

#endif  // FLOWTIER_CONTROLLER_FRONTEND_UNIXCTL_COMMANDS_H_
