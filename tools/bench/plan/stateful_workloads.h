// The workloads that track connections. Each policy is written as rules, for nftables, and perhaps
// for OVN.

#ifndef FLOWTIER_TOOLS_BENCH_PLAN_STATEFUL_WORKLOADS_H_
#define FLOWTIER_TOOLS_BENCH_PLAN_STATEFUL_WORKLOADS_H_

#include <cstdint>
#include <string>

namespace flowtier::bench {

// The service that destination NAT stands in front of. Back end N is next hop N.
inline constexpr const char* kServiceAddress = "10.0.0.2";
inline constexpr uint16_t kServicePort = 2000;
inline constexpr uint16_t kBackEndPort = 8080;
inline constexpr int kBackEnds = 4;

// The addresses of the switch's second port, which source NAT gives to connections.
inline constexpr const char* kWireNatAddress = "192.0.2.1";
inline constexpr const char* kHostsNatAddress = "10.0.0.1";

// Connections that are opened before those that are counted, so that the subject's caches have the
// flows that new connections share.
inline constexpr uint32_t kWarmUpConnections = 4096;
// In one turn between containers. With the warm-up's, they use nearly all of the client's ports.
inline constexpr uint32_t kMostShortConnections = 60'000;

struct Policy {
  std::string rules;     // One a line, for flowtier and Open vSwitch alike.
  std::string groups;    // Likewise.
  std::string nftables;  // For a Linux router whose devices are named "in" and "out".
  std::string ovn;       // Commands for ovn-nbctl, one a line. Empty if there is no such form.
};

// A router that lets connections in to the first back end, and only their replies back.
Policy FirewallPolicy();

// A firewall that lets connections in to the service, and translates them to the first back end.
Policy DestinationNatPolicy();

// A router that lets connections out from its first port, with `address` as their source, and lets
// only their replies back.
Policy SourceNatPolicy(const std::string& address, const std::string& next_hop_mac);

// Shares the service's connections between the back ends, as examples/load-balancer does.
Policy LoadBalancerPolicy();

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_PLAN_STATEFUL_WORKLOADS_H_
