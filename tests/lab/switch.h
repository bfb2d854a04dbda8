// A lab daemon together with the few API calls that the demo and the benchmarks make, in plain
// types, so that they need not compile the API's headers.
//
// For one thread at a time.

#ifndef FLOWTIER_TESTS_LAB_SWITCH_H_
#define FLOWTIER_TESTS_LAB_SWITCH_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "tests/lab/daemon.h"
#include "tests/lab/namespace.h"
#include "tests/lab/tier_packets.h"

namespace flowtier {
class Client;
}

namespace flowtier::lab {

absl::StatusOr<TierPackets> PacketsOf(const Client& client);

enum class Hook : uint8_t { kAuto, kXdp, kTc };

struct RuleSummary {
  std::string match;
  std::string actions;
  uint64_t packets = 0;
};

struct FlowSummary {
  std::string in_port;
  std::string match;
  std::string actions;
  std::string tier;
  std::string refusals;  // Why no faster tier runs it.
  uint64_t packets = 0;
  uint64_t bytes = 0;
};

class Switch {
 public:
  static absl::StatusOr<Switch> Start(const Namespace& ns, DaemonOptions options = {});

  Switch(Switch&&) noexcept;
  ~Switch();

  absl::Status AddPort(const std::string& device, Hook hook);
  // `type` is "vxlan" or "geneve".
  absl::Status AddTunnelPort(const std::string& name, absl::string_view type,
                             const std::string& remote);

  // Adds the rules in `text`, one a line, in a single write.
  absl::Status LoadRules(absl::string_view text);

  // Adds one rule, or replaces the one with its table, priority and match.
  absl::Status SetRule(absl::string_view text);

  // Removes everything, and leaves the devices as they were found.
  absl::Status Teardown();

  absl::StatusOr<TierPackets> Packets();
  // Unimplemented, with the reason, if the daemon says that the tier is unavailable.
  absl::StatusOr<uint64_t> FlowsIn(const std::string& tier);
  absl::StatusOr<std::vector<RuleSummary>> Rules();
  absl::StatusOr<std::vector<FlowSummary>> Flows();  // Busiest first.

  Daemon& daemon() { return daemon_; }

  // Adds the daemon's log to an error, since the log is about to vanish.
  absl::Status WithLog(const absl::Status& status) const;

 private:
  struct Api;
  Switch(Daemon daemon, std::unique_ptr<Api> api);

  Daemon daemon_;
  std::unique_ptr<Api> api_;
};

}  // namespace flowtier::lab

#endif  // FLOWTIER_TESTS_LAB_SWITCH_H_
