#include "tools/bench/plan/workload.h"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"
#include "tools/bench/flows.h"
#include "tools/bench/plan/classbench.h"

namespace flowtier::bench {
namespace {

// Source NAT has some 64,000 ports for each server, so even a million connections to these take
// only a sixteenth of its range.
constexpr uint32_t kFirstServer = 0xc6120000;  // 198.18.0.0.
constexpr uint32_t kServers = 256;

ft_wire_packet PacketOf(uint32_t flow, Layer layer) {
  return {.source = htonl(kFirstSource + flow),
          .destination = inet_addr(kServiceAddress),
          .source_port = htons(layer == Layer::kL4 ? 1024 + flow % 60'000 : 1000),
          .destination_port = htons(kServicePort),
          .protocol = IPPROTO_UDP};
}

std::string MatchOf(const ft_wire_packet& packet, Layer layer) {
  const uint32_t source = ntohl(packet.source);
  if (layer == Layer::kL2) {
    return absl::StrFormat("dl_src=02:00:%02x:%02x:%02x:%02x", source >> 24, source >> 16 & 0xff,
                           source >> 8 & 0xff, source & 0xff);
  }
  if (layer == Layer::kL3) return "ip,nw_src=" + Dotted(source);
  return absl::StrCat("udp,nw_src=", Dotted(source), ",nw_dst=", Dotted(ntohl(packet.destination)),
                      ",tp_src=", ntohs(packet.source_port),
                      ",tp_dst=", ntohs(packet.destination_port));
}

void SetChecksum(ft_wire_packet& packet, Frame& frame) {
  packet.checksum = 0;
  ft_wire_stamp(frame.data(), &packet, FT_MAC_SINK, 0);
  uint32_t sum = 0;
  for (size_t at = 14; at < 34; at += 2) sum += frame[at] << 8 | frame[at + 1];
  sum = (sum >> 16) + (sum & 0xffff);
  packet.checksum = htons(~(sum + (sum >> 16)));
}

// Which flow each packet of the trace belongs to.
std::vector<uint32_t> Order(uint32_t flows, Traffic traffic, std::mt19937& random) {
  const size_t length =
      std::bit_ceil(traffic == Traffic::kUniform ? flows + 1023 : 4 * flows + 1023);
  std::vector<uint32_t> shuffled(flows);
  std::iota(shuffled.begin(), shuffled.end(), 0);
  std::ranges::shuffle(shuffled, random);
  std::vector<double> weights(traffic == Traffic::kZipf ? flows : 1);
  for (size_t rank = 0; rank < weights.size(); ++rank) weights[rank] = 1.0 / (rank + 1);
  std::discrete_distribution<uint32_t> zipf(weights.begin(), weights.end());

  std::vector<uint32_t> order(length);
  for (size_t i = 0; i < length; ++i) {
    size_t place = i;
    if (traffic == Traffic::kZipf) place = zipf(random);
    if (traffic == Traffic::kChurn) place = i * flows / length + random() % (flows / 10 + 1);
    order[i] = shuffled[place % flows];
  }
  return order;
}

void AddRules(const Scenario& scenario, const std::string& match, std::string& rules) {
  const std::string last_hop =
      scenario.topology == Topology::kDrop ? "drop" : ActionsFor(scenario.action);
  absl::StrAppend(&rules, "in_port=", kIn, ",", match,
                  " actions=", scenario.HasGuest() ? absl::StrCat("output:", kGuest) : last_hop,
                  "\n");
  if (!scenario.HasGuest()) return;
  absl::StrAppend(&rules, "in_port=", kGuest, ",", match, " actions=", last_hop, "\n");
}

void SetPolicy(const Scenario& scenario, Workload& workload) {
  Policy policy;
  if (scenario.action == Action::kSnat) {
    policy = scenario.HasHosts() ? SourceNatPolicy(kHostsNatAddress, kReceiverMac)
                                 : SourceNatPolicy(kWireNatAddress, NextHopMac(0));
  } else {
    const bool balances = scenario.action == Action::kBalance;
    policy = balances ? LoadBalancerPolicy() : DestinationNatPolicy();
    workload.back_ends = balances ? kBackEnds : 1;
  }
  workload.rules = std::move(policy.rules);
  workload.groups = std::move(policy.groups);
  workload.nftables = std::move(policy.nftables);
  workload.connections = scenario.HasHosts() ? kMostShortConnections : scenario.flows;
  if (scenario.HasHosts() || scenario.OpensConnections())
    workload.connections += kWarmUpConnections;
}

// A packet for each connection, and its reply if the measure is of established ones.
std::vector<ft_wire_packet> FromConnections(const Scenario& scenario, std::mt19937& random,
                                            Workload& workload) {
  std::uniform_int_distribution<uint16_t> ephemeral_port(32768, 60999);
  std::vector<ft_wire_packet> packets;
  for (uint32_t flow = 0; flow < workload.connections; ++flow) {
    ft_wire_packet& packet = packets.emplace_back(PacketOf(flow, scenario.layer));
    if (scenario.action != Action::kNat) packet.source_port = htons(ephemeral_port(random));
    if (scenario.action == Action::kSnat)
      packet.destination = htonl(kFirstServer + flow % kServers);
    if (scenario.OpensConnections()) continue;
    workload.replies.push_back(BuildFrame({.src = NextHopAddress(0),
                                           .dst = Source(flow),
                                           .src_port = kBackEndPort,
                                           .dst_port = ntohs(packet.source_port)}));
  }
  return packets;
}

// Adds the rules, and returns a packet for each flow.
absl::StatusOr<std::vector<ft_wire_packet>> FromClassBench(const Scenario& scenario,
                                                           std::mt19937& random,
                                                           std::string& rules) {
  ASSIGN_OR_RETURN(const std::vector<Filter> filters, ReadClassBench(scenario.classbench));
  for (int priority = 65535; const Filter& filter : filters) {
    for (const std::string& match : filter.Matches()) {
      AddRules(scenario, absl::StrCat("priority=", priority, ",", match), rules);
    }
    --priority;
  }
  std::vector<ft_wire_packet> packets(scenario.flows);
  for (auto& packet : packets) packet = filters[random() % filters.size()].RandomPacket(random);
  return packets;
}

// Likewise. Each packet is for a prefix of its own, but may meet a longer one.
std::vector<ft_wire_packet> FromPrefixes(const Scenario& scenario, std::mt19937& random,
                                         Workload& workload) {
  const bool routes = scenario.action == Action::kRoute;
  workload.prefixes = (routes ? RandomRoutes : RandomHosts)(scenario.flows, random);
  workload.rules = (routes ? RouterRules : BlocklistRules)(workload.prefixes);
  std::vector<ft_wire_packet> packets;
  for (const Prefix& prefix : workload.prefixes) {
    ft_wire_packet& packet = packets.emplace_back(PacketOf(0, scenario.layer));
    (routes ? packet.destination : packet.source) = htonl(prefix.RandomAddress(random));
  }
  return packets;
}

}  // namespace

std::string ActionsFor(Action action) {
  if (action == Action::kVxlan) return absl::StrCat("output:", kTunnel);
  constexpr std::array kEdits = {"", "mod_dl_dst:02:00:00:00:00:04,", "mod_vlan_vid:5,",
                                 "mod_dl_dst:02:00:00:00:00:04,"};
  static_assert(FT_MAC_REWRITTEN == 4);
  return absl::StrCat(kEdits[static_cast<int>(action)], "output:", kOut);
}

absl::StatusOr<Workload> MakeWorkload(const Scenario& scenario) {
  Workload workload;
  std::mt19937 random(1);
  std::vector<ft_wire_packet> packets;
  if (scenario.IsStateful()) SetPolicy(scenario, workload);
  if (scenario.HasHosts()) {
    if (scenario.action == Action::kForward) {
      workload.rules =
          absl::StrFormat("in_port=%1$d actions=output:%2$d\nin_port=%2$d actions=output:%1$d\n",
                          int{kIn}, int{kOut});
    }
    if (scenario.action == Action::kTenant) workload.rules = TenantRules();
    workload.trace.resize(1);
    return workload;
  }
  if (!scenario.classbench.empty()) {
    ASSIGN_OR_RETURN(packets, FromClassBench(scenario, random, workload.rules));
  }
  if (scenario.action == Action::kRoute || scenario.action == Action::kBlock) {
    packets = FromPrefixes(scenario, random, workload);
  }
  if (scenario.IsStateful()) packets = FromConnections(scenario, random, workload);
  while (packets.size() < scenario.flows) {
    packets.push_back(PacketOf(packets.size(), scenario.layer));
    AddRules(scenario, MatchOf(packets.back(), scenario.layer), workload.rules);
  }
  Frame frame = FrameFrom(0, scenario.frame_bytes);
  for (ft_wire_packet& packet : packets) SetChecksum(packet, frame);
  for (const uint32_t flow : Order(packets.size(), scenario.traffic, random)) {
    workload.trace.push_back(packets[flow]);
  }
  workload.first_match = absl::StrCat("in_port=", scenario.HasGuest() ? kGuest : kIn, ",",
                                      MatchOf(workload.trace[0], scenario.layer));
  return workload;
}

}  // namespace flowtier::bench
