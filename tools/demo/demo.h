// `flowtier demo`: a switch, four hosts and real traffic, in namespaces of their own.

#ifndef FLOWTIER_TOOLS_DEMO_DEMO_H_
#define FLOWTIER_TOOLS_DEMO_DEMO_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace flowtier {

struct DemoOptions {
  absl::Duration tcp_duration = absl::Seconds(2);  // Of each bulk transfer.
  // Two ports of the simulated NIC, each followed by the far end of its wire, all down. With these
  // the story is that of all five tiers. They leave the caller's namespace until it ends.
  std::vector<std::string> simulated_nic;
};

// Tells the story on standard output, and fails if any of it does not happen. It handles SIGINT,
// SIGTERM and SIGHUP while it runs, and returns CANCELLED after one. Nothing is left behind.
absl::Status RunDemo(const DemoOptions& options);

}  // namespace flowtier

#endif  // FLOWTIER_TOOLS_DEMO_DEMO_H_
