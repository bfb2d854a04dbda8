// HostFile: what `flowtier apply` reads. docs/host-file.md has the format.

#ifndef FLOWTIER_TOOLS_CLI_COMMANDS_HOST_FILE_H_
#define FLOWTIER_TOOLS_CLI_COMMANDS_HOST_FILE_H_

#include <optional>
#include <string>
#include <vector>

#include "tools/cli/commands/commands.h"

namespace flowtier::cli {

struct HostFile {
  // Errors begin with "`name`:LINE: ".
  static absl::StatusOr<HostFile> Parse(absl::string_view contents, const std::string& name,
                                        const FlagParsers& parsers);

  struct Bridge {
    int line;
    v1::Bridge message;
    bool has_settings = false;
  };

  struct Port {
    int line;
    v1::Port message;
  };

  // Lines of rule text, which can be parsed only once the ports have their numbers.
  struct Text {
    int line;  // Of the first.
    std::string bridge;
    std::optional<ResourceKind> kind;  // Unset for rules.
    std::string lines;
  };

  std::optional<std::string> owner;
  std::vector<Bridge> bridges;
  std::vector<Port> ports;
  std::vector<Text> texts;
};

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_COMMANDS_HOST_FILE_H_
