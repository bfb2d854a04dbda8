// The flags that any command may be given.

#ifndef FLOWTIER_TOOLS_CLI_BASE_GLOBAL_FLAGS_H_
#define FLOWTIER_TOOLS_CLI_BASE_GLOBAL_FLAGS_H_

#include <optional>
#include <string>

namespace flowtier::cli {

struct GlobalFlags {
  bool json = false;
  bool force = false;  // Offered only by the commands that write.
  // Lists tell "not given" from the default's name.
  std::optional<std::string> bridge;
  std::optional<std::string> owner;
};

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_BASE_GLOBAL_FLAGS_H_
