#include "datapath/packet/edit.h"

#include <netinet/in.h>
#include <linux/if_ether.h>

#include <array>

#include "datapath/model/field.h"

namespace flowtier {
namespace {

static_assert(CountFields(&FieldInfo::IsWritableHeader) == 31, "write a new header field here");

// What some edits add to a ones' complement sum (RFC 1624). Byte order does not matter.
using Delta = uint32_t;

// Overwrites the masked bits of some 16-bit words.
Delta Patch(uint8_t* at, const void* value, const void* mask, size_t bytes) {
  Delta delta = 0;
  for (size_t i = 0; i < bytes; i += 2) {
    const auto bits = Load<uint16_t>(static_cast<const uint8_t*>(mask) + i);
    const auto set = Load<uint16_t>(static_cast<const uint8_t*>(value) + i);
    const auto before = Load<uint16_t>(at + i);
    const uint16_t after = (before & ~bits) | (set & bits);
    if (after == before) continue;
    Store(at + i, after);
    delta += static_cast<uint16_t>(~before) + after;
  }
  return delta;
}

// The same for one word, given in host order.
Delta PatchWord(uint8_t* at, uint16_t value, uint16_t mask) {
  const std::array words = {htons(value), htons(mask)};
  return Patch(at, &words[0], &words[1], 2);
}

// Castagnoli's CRC of a segment that is `bytes` long, zero but for `ports` at its start, with no
// initial or final inversion. The CRC is linear, so this is what changing the ports changes.
uint32_t Crc32cOfPortChange(uint32_t ports, uint32_t bytes) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      uint32_t crc = byte;
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (0x82f63b78 * (crc & 1));
      table[byte] = crc;
    }
    return table;
  }();
  uint32_t crc = le32toh(ports);
  for (uint32_t i = 0; i < bytes; ++i) crc = (crc >> 8) ^ kTable[crc & 0xff];
  return htole32(crc);
}

#define PATCH(at, member, bytes) Patch(at, &edit.value.member, &edit.mask.member, bytes)

// Both return the change to the transport checksum's pseudo-header.
Delta EditIpv4(const Edit& edit, uint8_t* ip) {
  const Delta addresses = PATCH(ip + 12, ipv4_src, 4) + PATCH(ip + 16, ipv4_dst, 4);
  UpdateChecksum(ip + 10, addresses + PatchWord(ip, edit.value.ip_tos, edit.mask.ip_tos) +
                              PatchWord(ip + 8, edit.value.ip_ttl << 8, edit.mask.ip_ttl << 8));
  return addresses;
}

Delta EditIpv6(const Edit& edit, uint8_t* ip, bool source_routed) {
  PatchWord(ip, edit.value.ip_tos << 4, edit.mask.ip_tos << 4);
  PATCH(ip, ipv6_label, 4);
  PatchWord(ip + 6, edit.value.ip_ttl, edit.mask.ip_ttl);
  const Delta source = PATCH(ip + 8, ipv6_src, 16);
  const Delta destination = PATCH(ip + 24, ipv6_dst, 16);
  return source_routed ? source : source + destination;
}

void EditArp(const Edit& edit, uint8_t* arp) {
  if (edit.mask.ip_proto != 0) PatchWord(arp + 6, edit.value.ip_proto, 0xff00 | edit.mask.ip_proto);
  PATCH(arp + 8, ipv6_src, ETH_ALEN);
  PATCH(arp + 14, ipv4_src, 4);
  PATCH(arp + 18, ipv6_dst, ETH_ALEN);
  PATCH(arp + 24, ipv4_dst, 4);
}

void EditTransport(const Edit& edit, const Packet& packet, Delta pseudo_header) {
  uint8_t* header = packet.data + packet.l4;
  if (packet.ip_proto == IPPROTO_ICMP || packet.ip_proto == IPPROTO_ICMPV6) {
    const auto word = [](const FlowKey& key) { return ntohs(key.tp_src) << 8 | ntohs(key.tp_dst); };
    const Delta delta =
        PatchWord(header, word(edit.value), word(edit.mask)) +
        Overwrite(header + kIcmpBodyAt, edit.icmp_body.data(), edit.icmp_body.size());
    UpdateChecksum(header + 2, packet.ip_proto == IPPROTO_ICMP ? delta : delta + pseudo_header);
    return;
  }

  const auto old_ports = Load<uint32_t>(header);
  const Delta delta = pseudo_header + PATCH(header, tp_src, 2) + PATCH(header + 2, tp_dst, 2);
  if (packet.ip_proto == IPPROTO_TCP) {
    UpdateChecksum(header + 16, delta);
  } else if (packet.ip_proto == IPPROTO_UDP) {
    if (Load<uint16_t>(header + 6) == 0) return;  // The sender chose to have none.
    UpdateChecksum(header + 6, delta);
    if (Load<uint16_t>(header + 6) == 0) Store<uint16_t>(header + 6, 0xffff);
  } else if (const uint32_t change = old_ports ^ Load<uint32_t>(header); change != 0) {
    Store(header + 8, Load<uint32_t>(header + 8) ^ Crc32cOfPortChange(change, packet.l4_length));
  }
}

void EditHeaders(const Edit& edit, const Packet& packet) {
  PATCH(packet.data, eth_dst, ETH_ALEN);
  PATCH(packet.data + ETH_ALEN, eth_src, ETH_ALEN);
  if (packet.l3 == 0) return;
  uint8_t* l3 = packet.data + packet.l3;
  Delta pseudo_header = 0;
  if (packet.eth_type == ETH_P_IP) {
    pseudo_header = EditIpv4(edit, l3);
  } else if (packet.eth_type == ETH_P_IPV6) {
    pseudo_header = EditIpv6(edit, l3, packet.source_routed);
  } else {
    EditArp(edit, l3);
  }
  if (packet.l4 != 0) EditTransport(edit, packet, pseudo_header);
}

#undef PATCH

}  // namespace

Delta Overwrite(uint8_t* at, const void* value, size_t bytes) {
  constexpr uint16_t kWhole = 0xffff;
  Delta delta = 0;
  for (size_t i = 0; i < bytes; i += 2)
    delta += Patch(at + i, static_cast<const uint8_t*>(value) + i, &kWhole, 2);
  return delta;
}

void UpdateChecksum(uint8_t* at, Delta delta) {
  if (delta == 0) return;
  uint32_t sum = static_cast<uint16_t>(~Load<uint16_t>(at)) + delta;
  sum = (sum & 0xffff) + (sum >> 16);
  Store<uint16_t>(at, ~(sum + (sum >> 16)));
}

uint16_t InternetChecksum(const uint8_t* bytes, size_t size, uint32_t sum) {
  for (size_t i = 0; i < size; ++i) sum += i % 2 == 0 ? bytes[i] << 8 : bytes[i];
  while (sum >> 16 != 0) sum = (sum >> 16) + (sum & 0xffff);
  return htons(~sum);
}

void Edit::Apply(Packet& packet) const {
  if (mask.Any() || !icmp_body.empty()) EditHeaders(*this, packet);
  for (int i = 0; i < vlan_pops; ++i) packet.PopVlan();
  for (const Tag& tag : vlan_pushes) packet.PushVlan(tag.tpid, tag.tci);
}

}  // namespace flowtier
