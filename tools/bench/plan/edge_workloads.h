// The workloads of a router, a blocklist and a tenant's routed network.

#ifndef FLOWTIER_TOOLS_BENCH_PLAN_EDGE_WORKLOADS_H_
#define FLOWTIER_TOOLS_BENCH_PLAN_EDGE_WORKLOADS_H_

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "tools/bench/wire_layout.h"

namespace flowtier::bench {

inline constexpr int kNextHops = 16;
inline constexpr const char* kGatewayMac = "02:00:00:00:00:fe";
inline constexpr const char* kSenderMac = "02:00:00:00:00:01";
inline constexpr const char* kReceiverMac = "02:00:00:00:00:02";

// The packet from the IPv6 address that stands for an IPv4 one, and that address. All but its first
// 32 bits depend on the other.
ft_wire_packet Ipv6PacketFrom(uint32_t address);
std::string Ipv6Source(const ft_wire_packet& packet);

struct Prefix {
  std::string Text() const;
  // Of a single address.
  std::string Host(bool ipv6) const;
  uint32_t RandomAddress(std::mt19937& random) const;

  uint32_t address;
  int length;
  int next_hop = 0;
};

// Next hop N is 192.0.2.2 + N.
std::string NextHopAddress(int next_hop);
std::string NextHopMac(int next_hop);

// All different, and scattered evenly over the unicast addresses. Routes have about the lengths of
// the Internet's.
std::vector<Prefix> RandomRoutes(size_t count, std::mt19937& random);
std::vector<Prefix> RandomHosts(size_t count, std::mt19937& random);

std::string RouterRules(const std::vector<Prefix>& routes);
std::string BlocklistRules(const std::vector<Prefix>& hosts, const char* action, int priority,
                           bool ipv6);
// Between the sender, 10.0.1.2, and the receiver.
std::string TenantRules();

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_PLAN_EDGE_WORKLOADS_H_
