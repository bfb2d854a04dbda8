// Rig: the namespaces and devices of a scenario, around a switch that has yet to be put there.

#ifndef FLOWTIER_TOOLS_BENCH_RIG_RIG_H_
#define FLOWTIER_TOOLS_BENCH_RIG_RIG_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/bench/plan/workload.h"
#include "tools/bench/rig/guest.h"
#include "tools/bench/rig/outside.h"
#include "tools/bench/rig/wire.h"

namespace flowtier::bench {

// Processors. The last two are others than the rest, as far as the machine has enough.
struct Affinity {
  std::vector<int> cpus;  // The subject's, the guest's and the TCP sender's.
  int spare;              // The open loop's generator's, and the TCP receiver's.
  int aside = spare;  // For a subject that polls without rest, and would starve those in `cpus`.
};

struct Rig {
  static constexpr const char* kReceiverAddress = "10.0.0.2";

  struct Hop {
    std::string from;
    std::string to;   // Empty to drop.
    ft_wire_mac mac;  // That the frames are addressed to.
  };

  struct Options {
    Width width;
    Affinity affinity;
    bool for_xdp;  // The subject takes containers' frames at the XDP hook.
    bool edits;    // It follows the rules, rather than forward everything as it is.
    std::vector<std::string> devices;  // In place of the wire and guest: see Outside.
    std::string baseline_daemon;       // Another build's flowtierd, if one is compared.
  };

  // The scenario and workload must outlive it.
  static absl::StatusOr<std::unique_ptr<Rig>> Create(const Scenario& scenario,
                                                     const Workload& workload, Options options);

  // Gives the switch's namespace an address on the second port, and neighbours there.
  absl::Status AddNextHops() const;

  // The switches: one, or with an overlay the sender's and the receiver's. Each has both ports.
  struct Site {
    const lab::Namespace& ns;
    std::string remote;  // The far end of its tunnel, if it has one.
  };
  std::vector<Site> Sites() const;

  // The way that frames take through the switch.
  std::vector<Hop> Hops() const;

  const Scenario& scenario;
  const Workload& workload;
  const Options options;
  lab::Namespace switch_ns;
  lab::Namespace far_ns;                      // The wire's, or the sender's or client's.
  std::optional<lab::Namespace> receiver_ns;  // The receiver's or server's.
  std::vector<std::string> ports;             // In the order of PortRole.
  std::unique_ptr<Outside> outside;
  std::unique_ptr<Guest> guest;
  std::unique_ptr<Wire> wire;  // Null between hosts, and with outside devices.
  std::optional<lab::Namespace> second_switch_ns;
};

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RIG_RIG_H_
