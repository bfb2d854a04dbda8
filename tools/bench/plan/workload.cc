#include "tools/bench/plan/workload.h"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "datapath/base/status_macros.h"
#include "tools/bench/flows.h"
#include "tools/bench/plan/classbench.h"

namespace flowtier::bench {
namespace {

// Source NAT has some 64,000 ports for each server, so even a million connections to these take
// only a sixteenth of its range.
constexpr uint32_t kFirstServer = 0xc6120000;  // 198.18.0.0.
constexpr uint32_t kServers = 256;

constexpr size_t kExceptions = 100;

// For the layer `masks`: what the flows' rules match in turn, besides the source address.
constexpr std::array kShapes = {"ip",
                                "udp",
                                "udp,tp_dst=$1",
                                "udp,tp_src=1000",
                                "ip,nw_dst=$0",
                                "udp,nw_dst=$0/24,tp_dst=$1",
                                "ip,dl_dst=02:00:00:00:00:00/ff:ff:ff:ff:ff:f0",
                                "ip,nw_tos=0"};

ft_wire_packet PacketOf(uint32_t flow, Layer layer) {
  if (layer == Layer::kIpv6) return Ipv6PacketFrom(kFirstSource + flow);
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
  if (layer == Layer::kIpv6) return "ipv6,ipv6_src=" + Ipv6Source(packet);
  if (layer == Layer::kTagged)
    return absl::StrCat("dl_vlan=", kVlan, ",ip,nw_src=", Dotted(source));
  if (layer == Layer::kMasks) {
    const size_t shape = source % kShapes.size();
    return absl::StrCat("priority=", 100 + shape, ",",
                        absl::Substitute(kShapes[shape], kServiceAddress, kServicePort),
                        ",nw_src=", Dotted(source));
  }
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

void AddRules(const Scenario& scenario, const std::string& match, uint32_t flow,
              std::string& rules) {
  const std::string last_hop =
      scenario.topology == Topology::kDrop ? "drop" : ActionsFor(scenario.action, flow);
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
  } else if (scenario.action == Action::kFirewall) {
    policy = FirewallPolicy();
  } else {
    const bool balances = scenario.action == Action::kBalance;
    policy = balances ? LoadBalancerPolicy() : DestinationNatPolicy();
    workload.back_ends = balances ? kBackEnds : 1;
  }
  workload.rules = std::move(policy.rules);
  workload.groups = std::move(policy.groups);
  workload.nftables = std::move(policy.nftables);
  workload.ovn = std::move(policy.ovn);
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
    if (scenario.action == Action::kFirewall) {
      packet.destination = inet_addr(NextHopAddress(0).c_str());
      packet.destination_port = htons(kBackEndPort);
    }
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
      AddRules(scenario, absl::StrCat("priority=", priority, ",", match), 0, rules);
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
  const bool ipv6 = scenario.layer == Layer::kIpv6;
  const size_t exceptions = scenario.action == Action::kBlockExcept ? kExceptions : 0;
  workload.prefixes = (routes ? RandomRoutes : RandomHosts)(scenario.flows + exceptions, random);
  workload.exceptions.assign(workload.prefixes.end() - exceptions, workload.prefixes.end());
  workload.prefixes.resize(scenario.flows);
  workload.rules = routes ? RouterRules(workload.prefixes)
                          : absl::StrCat("priority=0 actions=host\n",
                                         BlocklistRules(workload.prefixes, "drop", 1, ipv6),
                                         BlocklistRules(workload.exceptions, "host", 2, ipv6));
  std::vector<ft_wire_packet> packets;
  for (const Prefix& prefix : workload.prefixes) {
    ft_wire_packet& packet = packets.emplace_back(PacketOf(0, scenario.layer));
    (routes ? packet.destination : packet.source) = htonl(prefix.RandomAddress(random));
    if (ipv6) packet = Ipv6PacketFrom(prefix.address);
  }
  return packets;
}

}  // namespace

std::string ActionsFor(Action action, uint32_t flow) {
  static_assert(FT_MAC_REWRITTEN == 4);
  std::string edits;
  if (action == Action::kMac || action == Action::kNat) edits = "mod_dl_dst:02:00:00:00:00:04,";
  if (action == Action::kVlan) edits = "mod_vlan_vid:5,";
  if (action == Action::kNextHop) {
    edits = absl::StrFormat("dec_ttl,mod_dl_dst:02:%02x:%02x:%02x:%02x:04,", flow >> 16 & 0xff,
                            flow >> 8 & 0xff, flow & 0xff, flow * 7 & 0xff);
  }
  return absl::StrCat(edits, "output:", IsTunnel(action) ? kTunnel : kOut);
}

ft_wire_framing FramingOf(Layer layer) {
  if (layer == Layer::kL2) return FT_WIRE_OWN_MAC;
  if (layer == Layer::kTagged) return FT_WIRE_TAGGED;
  return layer == Layer::kIpv6 ? FT_WIRE_IPV6 : FT_WIRE_IPV4;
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
    if (scenario.IsOverlay()) {
      workload.rules = absl::StrFormat(
          "in_port=%1$d actions=output:%3$d\nin_port=%3$d actions=output:%1$d\nin_port=%2$d "
          "actions=host\n",
          int{kIn}, int{kOut}, int{kTunnel});
    }
    if (scenario.action == Action::kTenant) workload.rules = TenantRules();
    workload.trace.resize(1);
    return workload;
  }
  if (!scenario.classbench.empty()) {
    ASSIGN_OR_RETURN(packets, FromClassBench(scenario, random, workload.rules));
  }
  if (scenario.action == Action::kRoute || scenario.Blocks()) {
    packets = FromPrefixes(scenario, random, workload);
  }
  if (scenario.IsStateful()) packets = FromConnections(scenario, random, workload);
  while (packets.size() < scenario.flows) {
    packets.push_back(PacketOf(packets.size(), scenario.layer));
    AddRules(scenario, MatchOf(packets.back(), scenario.layer), packets.size(), workload.rules);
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
