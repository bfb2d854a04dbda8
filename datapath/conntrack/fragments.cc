#include "datapath/conntrack/fragments.h"

#include <linux/if_ether.h>

#include <algorithm>

namespace flowtier {
namespace {

constexpr size_t kMostDatagrams = 8192;
constexpr size_t kMostHeldBytes = 4 << 20;
constexpr absl::Duration kPatience = absl::Seconds(3);

bool IsIpv6(const Packet& packet) { return packet.eth_type == ETH_P_IPV6; }

}  // namespace

// The port and the tags keep apart tenants who have the same addresses.
Fragments::Id Fragments::IdOf(const Packet& packet, const FlowKey& key) {
  FlowKey common = key;
  common.ip_tos = common.ip_ttl = common.ip_frag = common.tcp_flags = 0;
  common.tp_src = common.tp_dst = 0;
  if (!IsIpv6(packet)) return {common, Load<uint16_t>(packet.data + packet.l3 + 4)};
  common.ip_proto = 0;
  return {common, Load<uint32_t>(packet.data + packet.fragment_header + 4)};
}

bool Fragments::Overlaps(const Packet& later, const FirstFragment& first) {
  const uint32_t offset =
      IsIpv6(later) ? ntohs(Load<uint16_t>(later.data + later.fragment_header + 2)) & 0xfff8
                    : 8 * (ntohs(Load<uint16_t>(later.data + later.l3 + 6)) & 0x1fff);
  return first.protocol == IPPROTO_TCP && offset < first.header.size();
}

std::optional<FirstFragment> Fragments::FirstOf(const Packet& later, const FlowKey& key) {
  const MutexLock lock(mutex_);
  const auto found = datagrams_.find(IdOf(later, key));
  return found != datagrams_.end() ? found->second.first : std::nullopt;
}

std::vector<Fragments::Frame> Fragments::Remember(const Packet& first, const FlowKey& key,
                                                  FirstFragment::Tracked tracked, absl::Time now) {
  FirstFragment known = {key.ip_proto, {}, std::move(tracked)};
  std::copy_n(first.data + first.l4, std::min<size_t>(first.l4_length, known.header.size()),
              known.header.begin());
  const MutexLock lock(mutex_);
  Datagram& datagram = Open(IdOf(first, key), now);
  datagram.first = std::move(known);
  return Release(datagram);
}

bool Fragments::Hold(const Packet& later, const FlowKey& key, absl::Time now) {
  const MutexLock lock(mutex_);
  Datagram& datagram = Open(IdOf(later, key), now);
  if (datagram.first) return false;
  if (held_bytes_ >= kMostHeldBytes) {
    ++lost_;
    return true;
  }
  Frame& frame = datagram.waiting.emplace_back(kPacketHeadroom + later.length);
  std::copy_n(later.data, later.length, frame.begin() + kPacketHeadroom);
  held_bytes_ += frame.size();
  return true;
}

size_t Fragments::Expire(absl::Time now) {
  const MutexLock lock(mutex_);
  while (!by_age_.empty() && now - by_age_.front().first >= kPatience) ForgetOldest();
  return std::exchange(lost_, 0);
}

Fragments::Datagram& Fragments::Open(const Id& id, absl::Time now) {
  if (!datagrams_.contains(id)) {
    if (by_age_.size() == kMostDatagrams) ForgetOldest();
    by_age_.emplace_back(now, id);
  }
  return datagrams_[id];
}

std::vector<Fragments::Frame> Fragments::Release(Datagram& datagram) {
  for (const Frame& frame : datagram.waiting) held_bytes_ -= frame.size();
  return std::exchange(datagram.waiting, {});
}

void Fragments::ForgetOldest() {
  lost_ += Release(datagrams_.extract(by_age_.front().second).mapped()).size();
  by_age_.pop_front();
}

}  // namespace flowtier
