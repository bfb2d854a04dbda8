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

constexpr const char* kServer = "10.0.1.2";
constexpr uint16_t kServerPort = 8080;

ft_wire_packet PacketOf(uint32_t flow, Layer layer) {
  return {.source = htonl(kFirstSource + flow),
          .destination = htonl(0x0a000002),
          .source_port = htons(layer == Layer::kL4 ? 1024 + flow % 60'000 : 1000),
          .destination_port = htons(2000),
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

// A firewall that lets connections in to one service, and translates them to its server.
std::string FirewallRules() {
  return absl::StrFormat(
      "ip actions=ct(table=1,zone=1,nat)\n"
      "table=1,in_port=%1$d,ct_state=+trk+new,udp,nw_dst=10.0.0.2,tp_dst=2000 "
      "actions=ct(commit,zone=1,nat(dst=%2$s:%3$d)),%4$s\n"
      "table=1,in_port=%1$d,ct_state=+trk+dnat,udp,nw_dst=%2$s actions=%4$s\n"
      "table=1,in_port=%5$d,ct_state=+trk+est+rpl+snat actions=output:%1$d\n",
      int{kIn}, kServer, kServerPort, ActionsFor(Action::kNat), int{kOut});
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
  if (scenario.HasHosts()) {
    workload.rules =
        absl::StrFormat("in_port=%1$d actions=output:%2$d\nin_port=%2$d actions=output:%1$d\n",
                        int{kIn}, int{kOut});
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
  while (packets.size() < scenario.flows) {
    packets.push_back(PacketOf(packets.size(), scenario.layer));
    if (scenario.action != Action::kNat) {
      AddRules(scenario, MatchOf(packets.back(), scenario.layer), workload.rules);
      continue;
    }
    workload.replies.push_back(BuildFrame({.src = kServer,
                                           .dst = Dotted(ntohl(packets.back().source)),
                                           .src_port = kServerPort,
                                           .dst_port = ntohs(packets.back().source_port)}));
  }
  if (scenario.action == Action::kNat) workload.rules = FirewallRules();
  Frame frame = FrameFrom(0, scenario.frame_bytes);
  for (ft_wire_packet& packet : packets) SetChecksum(packet, frame);
  for (const uint32_t flow : Order(scenario.flows, scenario.traffic, random)) {
    workload.trace.push_back(packets[flow]);
  }
  workload.first_match = absl::StrCat("in_port=", scenario.HasGuest() ? kGuest : kIn, ",",
                                      MatchOf(workload.trace[0], scenario.layer));
  return workload;
}

}  // namespace flowtier::bench
