// `flowtier hops`: where a packet spends its time.

#ifndef FLOWTIER_TOOLS_CLI_COMMANDS_HOPS_COMMAND_H_
#define FLOWTIER_TOOLS_CLI_COMMANDS_HOPS_COMMAND_H_

#include <optional>
#include <string>

#include "tools/hops/switch_view.h"

namespace flowtier::cli {

struct HopsFlags {
  std::optional<double> duration;  // Seconds. Unset means until Ctrl-C.
  uint32_t journeys = 20;          // To show. All count in the summary.
};

// It needs no daemon.
absl::Status Hops(hops::SwitchView::Daemon daemon, const std::string& match, const HopsFlags& flags,
                  bool json);

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_COMMANDS_HOPS_COMMAND_H_
