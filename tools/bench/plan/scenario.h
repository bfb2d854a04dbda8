// Scenario: one comparison of some subjects, and the words for its settings.

#ifndef FLOWTIER_TOOLS_BENCH_PLAN_SCENARIO_H_
#define FLOWTIER_TOOLS_BENCH_PLAN_SCENARIO_H_

#include <array>
#include <climits>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace flowtier::bench {

enum class Topology : uint8_t { kPort, kPvp, kContainer, kDrop };
enum class Layer : uint8_t { kL2, kL3, kL4, kIpv6, kTagged, kMasks };
enum class Traffic : uint8_t { kUniform, kZipf, kChurn };
enum class Action : uint8_t {
  kForward,
  kMac,
  kVlan,
  kNextHop,
  kFirewall,
  kNat,
  kSnat,
  kBalance,
  kVxlan,
  kGeneve,
  kRoute,
  kBlock,
  kBlockExcept,
  kTenant,
};
enum class Measure : uint8_t {
  kRate,
  kZeroLoss,
  kLatency,
  kCpu,
  kTcp,
  kTcpRoundTrip,
  kShortTcp,
  kShortUdp,
  kLongTcp,
  kNewFlows,
  kLoad,
  kChange,
  kMemory,
};

constexpr bool IsTunnel(Action it) { return it == Action::kVxlan || it == Action::kGeneve; }
constexpr uint16_t UdpPortOf(Action tunnel) { return tunnel == Action::kVxlan ? 4789 : 6081; }

// In the order of the values.
constexpr auto NamesOf(Topology) { return std::array{"port", "pvp", "container", "drop"}; }
constexpr auto NamesOf(Layer) { return std::array{"l2", "l3", "l4", "ipv6", "tagged", "masks"}; }
constexpr auto NamesOf(Traffic) { return std::array{"uniform", "zipf", "churn"}; }
constexpr auto NamesOf(Action) {
  return std::array{"forward", "mac",   "vlan",   "next-hop", "firewall", "nat",          "snat",
                    "balance", "vxlan", "geneve", "route",    "block",    "block-except", "tenant"};
}
constexpr auto NamesOf(Measure) {
  return std::array{"rate",      "zero-loss", "latency",   "cpu",  "tcp",    "tcp-rr", "short-tcp",
                    "short-udp", "long-tcp",  "new-flows", "load", "change", "memory"};
}

template <typename Enum>
const char* NameOf(Enum value) {
  return NamesOf(value)[static_cast<size_t>(value)];
}

// How widely a subject is spread. Each core has a receive queue, and any others stay empty.
struct Width {
  int queues = 1;
  int cores = 1;

  friend bool operator==(Width, Width) = default;
};

struct Scenario {
  Measure measure = Measure::kRate;
  Topology topology = Topology::kPort;
  uint32_t flows = 1000;
  Layer layer = Layer::kL3;
  uint32_t frame_bytes = 64;
  Traffic traffic = Traffic::kUniform;
  Action action = Action::kForward;
  bool tap_offloads = false;
  uint32_t offered = 0;    // Packets a second, for latency and cpu.
  std::string classbench;  // A file whose filters take the place of one rule for each flow.

  // Each subject is entered at each width. The first of them is the baseline.
  std::vector<std::string> subjects;
  std::vector<Width> widths = {{}};
  int most_rounds = INT_MAX;

  bool HasGuest() const { return topology == Topology::kPvp || topology == Topology::kContainer; }
  bool HasHosts() const {
    return measure == Measure::kTcp || measure == Measure::kTcpRoundTrip || HasExchanges();
  }
  // Whether the hosts are a client and a server that pass requests and responses.
  bool HasExchanges() const {
    return measure == Measure::kShortTcp || measure == Measure::kShortUdp ||
           measure == Measure::kLongTcp;
  }
  // Whether its rules track connections.
  bool IsStateful() const { return action >= Action::kFirewall && action <= Action::kBalance; }
  // Whether each of the wire's packets opens a connection.
  bool OpensConnections() const { return IsStateful() && measure == Measure::kNewFlows; }
  // Whether its rules and rig are the action's own, whatever the layer.
  bool IsEdge() const { return action >= Action::kVxlan; }
  // Whether each of the hosts has a switch of its own, with a tunnel between those.
  bool IsOverlay() const { return HasHosts() && IsTunnel(action); }
  bool Blocks() const { return action == Action::kBlock || action == Action::kBlockExcept; }
  // Whether the frames circle, so that no generator needs a processor.
  bool IsClosedLoop() const {
    return topology != Topology::kDrop &&
           (measure == Measure::kRate || measure == Measure::kNewFlows ||
            measure == Measure::kLoad || measure == Measure::kMemory);
  }

  // Fails if its settings do not go together.
  absl::Status Check() const;
  // "rate: port, l3, 1000 flows, 64 bytes", and the part of that from the flows on.
  std::string Title(bool with_sizes = true) const;
  std::string Sizes() const;
};

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_PLAN_SCENARIO_H_
