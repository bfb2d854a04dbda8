#include "tools/bench/plan/edge_workloads.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "tools/bench/flows.h"
#include "tools/bench/plan/workload.h"

namespace flowtier::bench {
namespace {

// In a hundred thousand routes, from /8 to /24.
constexpr int kShortest = 8;
constexpr std::array kLengthShares = {2,   2,    4,    10,   30,   60,    120,   210,  1400,
                                      870, 1450, 2650, 4600, 5400, 11600, 10200, 61392};

// The rig's own networks, and the loopback's, stay free.
bool IsRoutable(uint32_t address) {
  const uint32_t first = address >> 24;
  return first != 0 && first != 10 && first != 127 && first != 192 && first < 224;
}

std::vector<Prefix> RandomPrefixes(size_t count, std::mt19937& random, auto length_of) {
  std::vector<Prefix> prefixes;
  absl::flat_hash_set<std::pair<uint32_t, int>> taken;
  while (prefixes.size() < count) {
    const int length = length_of();
    const uint32_t address = random() >> (32 - length) << (32 - length);
    if (!IsRoutable(address) || !taken.emplace(address, length).second) continue;
    prefixes.push_back({address, length, static_cast<int>(random() % kNextHops)});
  }
  return prefixes;
}

}  // namespace

std::string Prefix::Text() const { return absl::StrCat(Dotted(address), "/", length); }

ft_wire_packet Ipv6PacketFrom(uint32_t address) {
  const uint64_t scattered = address * 0x9e3779b97f4a7c15;
  return {.source = htonl(address),
          .destination = static_cast<uint32_t>(scattered >> 32),
          .source_port = static_cast<uint16_t>(scattered >> 16),
          .destination_port = static_cast<uint16_t>(scattered)};
}

std::string Ipv6Source(const ft_wire_packet& packet) {
  std::array<uint8_t, 16> address = {0xfd};
  std::memcpy(&address[4], &packet, 12);
  std::array<char, INET6_ADDRSTRLEN> text;
  return inet_ntop(AF_INET6, address.data(), text.data(), text.size());
}

std::string Prefix::Host(bool ipv6) const {
  return ipv6 ? Ipv6Source(Ipv6PacketFrom(address)) : Dotted(address);
}

uint32_t Prefix::RandomAddress(std::mt19937& random) const {
  return address | static_cast<uint32_t>(uint64_t{random()} >> length);
}

std::string NextHopAddress(int next_hop) { return absl::StrCat("192.0.2.", 2 + next_hop); }

std::string NextHopMac(int next_hop) {
  return absl::StrFormat("02:00:00:00:%02x:%02x", next_hop, int{FT_MAC_REWRITTEN});
}

std::vector<Prefix> RandomRoutes(size_t count, std::mt19937& random) {
  std::discrete_distribution<int> lengths(kLengthShares.begin(), kLengthShares.end());
  return RandomPrefixes(count, random, [&] { return kShortest + lengths(random); });
}

std::vector<Prefix> RandomHosts(size_t count, std::mt19937& random) {
  return RandomPrefixes(count, random, [] { return 32; });
}

std::string RouterRules(const std::vector<Prefix>& routes) {
  std::string rules;
  for (const Prefix& route : routes) {
    absl::StrAppend(&rules, "priority=", route.length, ",ip,nw_dst=", route.Text(),
                    " actions=dec_ttl,mod_dl_src:", kGatewayMac,
                    ",mod_dl_dst:", NextHopMac(route.next_hop), ",output:", kOut, "\n");
  }
  return rules;
}

std::string BlocklistRules(const std::vector<Prefix>& hosts, const char* action, int priority,
                           bool ipv6) {
  std::string rules;
  for (const Prefix& source : hosts) {
    absl::StrAppend(&rules, "priority=", priority,
                    ipv6 ? ",ipv6,ipv6_src=" : ",ip,nw_src=", source.Host(ipv6),
                    " actions=", action, "\n");
  }
  return rules;
}

std::string TenantRules() {
  return absl::StrFormat(
      "in_port=%1$d actions=load:7->reg0[],goto_table:1\n"
      "in_port=%2$d actions=load:7->reg0[],goto_table:1\n"
      "table=1,reg0=7,ip,nw_dst=10.0.1.2 actions=dec_ttl,mod_dl_src:%3$s,mod_dl_dst:%4$s,%1$d\n"
      "table=1,reg0=7,ip,nw_dst=10.0.0.2 actions=dec_ttl,mod_dl_src:%3$s,mod_dl_dst:%5$s,%2$d\n",
      int{kIn}, int{kOut}, kGatewayMac, kSenderMac, kReceiverMac);
}

}  // namespace flowtier::bench
