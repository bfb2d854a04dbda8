#include "tools/hops/narrator.h"

#include <arpa/inet.h>
#include <linux/bpf.h>
#include <linux/if_ether.h>

#include <array>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace flowtier::hops {
namespace {

constexpr std::array kEventNames = {"queue", "send", "receive", "xdp",
                                    "done",  "read", "drop",    "drop"};

std::string AddressText(const ft_key& key, bool source) {
  char text[INET6_ADDRSTRLEN];
  if (key.eth_type == htons(ETH_P_IP))
    return inet_ntop(AF_INET, source ? &key.ipv4_src : &key.ipv4_dst, text, sizeof(text));
  return inet_ntop(AF_INET6, source ? key.ipv6_src : key.ipv6_dst, text, sizeof(text));
}

std::string PacketText(const ft_key& key) {
  const std::string from = AddressText(key, true), to = AddressText(key, false);
  if (key.ip_proto == IPPROTO_ICMP || key.ip_proto == IPPROTO_ICMPV6)
    return absl::StrCat("icmp ", from, " > ", to, " type ", ntohs(key.tp_src));
  if (key.ip_proto != IPPROTO_TCP && key.ip_proto != IPPROTO_UDP)
    return absl::StrCat("protocol ", key.ip_proto, " ", from, " > ", to);
  const auto end = [](const std::string& address, uint16_t port) {
    return absl::StrCat(absl::StrContains(address, ':') ? "[" + address + "]" : address, ":",
                        ntohs(port));
  };
  return absl::StrCat(key.ip_proto == IPPROTO_TCP ? "tcp " : "udp ", end(from, key.tp_src), " > ",
                      end(to, key.tp_dst));
}

std::string PacketText(const ft_hop_event& event) {
  if (!event.in_vxlan) return PacketText(event.inner);
  return absl::StrCat(PacketText(event.inner), " in vxlan ", AddressText(event.outer, true), " > ",
                      AddressText(event.outer, false));
}

bool IsPuntDevice(const ft_hop_device& device) { return absl::StartsWith(device.name, "ftp-"); }

}  // namespace

void Narrator::LearnNames(const Events& events) {
  for (const ft_hop_event& event : events) {
    for (const uint32_t netns : {event.device.netns, event.peer.netns}) {
      if (netns == 0 || names_.contains(netns)) continue;
      for (const auto& [inode, path] : os::NamespacePaths()) {
        absl::string_view name = path;
        names_.try_emplace(inode, absl::ConsumePrefix(&name, "/run/netns/") ? std::string(name)
                                  : path == os::kOwnNamespace               ? "here"
                                                              : absl::StrCat("net:", inode));
      }
      names_.try_emplace(netns, absl::StrCat("net:", netns));
    }
  }
}

Stop Narrator::StopAt(const ft_hop_device& device, uint64_t nanoseconds, std::string event) const {
  const v1::PortState* port = view_.PortOf(device);
  const auto netns = names_.find(device.netns);
  return {nanoseconds, netns != names_.end() ? netns->second : "",
          port != nullptr && port->port().has_internal() ? port->port().name() : device.name,
          std::move(event)};
}

// The trace itself shows all but which of the two tiers at the tc hook it was.
std::string Narrator::TierAt(const ft_hop_event& event, const ft_hop_event* next) {
  const v1::PortState* port = view_.PortOf(event.device);
  if (port == nullptr) return "";
  if (event.kind == FT_HOP_XDP) return event.detail == BPF_MAP_TYPE_XSKMAP ? "user" : "xdp";
  if (event.kind != FT_HOP_RECEIVE) return "";
  if (next != nullptr && IsPuntDevice(next->device)) return "user";
  if (!view_.HasFlower() && port->status().hook() != v1::HOOK_XDP) return "tc-bpf";
  const v1::Tier tier = view_.FlowOf(*port, event.outer).tier();
  if (tier == v1::TIER_TC) return "tc";
  return tier == v1::TIER_XDP ? "xdp" : tier == v1::TIER_TC_BPF ? "tc-bpf" : "";
}

std::string Narrator::WhySwitchDrops(const ft_hop_device& device, const ft_key& packet) {
  const v1::PortState* port = view_.PortOf(device);
  const std::string reason = port != nullptr ? view_.FlowOf(*port, packet).drop_reason() : "";
  return reason.empty() ? "" : "flowtier: " + reason;
}

std::string Narrator::WhyDropped(const ft_hop_event& event) {
  if (event.kind == FT_HOP_XDP_DROP) {
    return event.detail == 0 ? "the XDP program aborted"
                             : absl::StrCat("XDP cannot redirect it: ", strerror(event.detail));
  }
  const std::string reason = tracer_.ReasonName(event.detail);
  const bool by_program = reason == "TC_INGRESS" || reason == "XDP" || reason == "NOT_SPECIFIED";
  const std::string own = by_program ? WhySwitchDrops(event.device, event.outer) : "";
  return own.empty() ? absl::StrCat(reason, " in ", event.function) : own;
}

Journey Narrator::Tell(const Events& events) {
  Journey journey;
  std::string packet;
  const ft_hop_event* entry = nullptr;  // Into the switch, if nothing has come out since.
  for (const ft_hop_event& event : events) {
    const ft_hop_event* next = &event != &events.back() ? &event + 1 : nullptr;
    if (event.kind == FT_HOP_READ && !journey.empty() && journey.back().event == "read") continue;
    // By the time that a socket drops it, a packet may have no device.
    const bool placed = event.device.ifindex != 0 || event.kind == FT_HOP_READ || journey.empty();
    Stop stop = StopAt(event.device, event.nanoseconds, kEventNames.at(event.kind));
    if (!placed) std::tie(stop.netns, stop.device) = {journey.back().netns, journey.back().device};
    stop.tier = TierAt(event, next);
    if (event.kind >= FT_HOP_DROP) stop.reason = WhyDropped(event);
    if (std::string text = PacketText(event); text != packet) stop.packet = packet = text;
    if (!IsPuntDevice(event.device)) entry = event.kind < FT_HOP_DONE ? &event : nullptr;
    journey.push_back(std::move(stop));
  }

  // No tracepoint fires when XDP or a worker drops a packet.
  if (entry == nullptr || entry->kind == FT_HOP_QUEUE) return journey;
  const ft_hop_device& device = entry->kind == FT_HOP_SEND ? entry->peer : entry->device;
  Stop drop = StopAt(device, events.back().nanoseconds, "drop");
  drop.reason = WhySwitchDrops(device, entry->outer);
  if (!drop.reason.empty()) journey.push_back(std::move(drop));
  return journey;
}

}  // namespace flowtier::hops
