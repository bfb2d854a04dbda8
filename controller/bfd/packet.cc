#include "controller/bfd/packet.h"

#include <netinet/ip.h>
#include <netinet/udp.h>
#include <linux/if_ether.h>

#include <algorithm>
#include <array>

#include "datapath/model/tunnel.h"
#include "datapath/packet/edit.h"

namespace flowtier {
namespace {

// In network order.
struct Control {
  uint8_t version_and_diagnostic;
  uint8_t state_and_flags;
  uint8_t multiplier;
  uint8_t length;
  uint32_t my_discriminator;
  uint32_t your_discriminator;
  uint32_t min_tx;
  uint32_t min_rx;
  uint32_t min_echo_rx;
};

constexpr uint8_t kVersion = 1;
constexpr uint8_t kPoll = 0x20;
constexpr uint8_t kFinal = 0x10;
constexpr uint8_t kAuthenticatedOrMultipoint = 0x05;
constexpr uint8_t kOneHopTtl = 255;

constexpr MacAddress kDestinationMac = {0x00, 0x23, 0x20, 0x00, 0x00, 0x01};
constexpr uint32_t kSourceIp = 0xa9fe0101;       // 169.254.1.1
constexpr uint32_t kDestinationIp = 0xa9fe0100;  // 169.254.1.0

}  // namespace

const char* BfdStateName(BfdState state) {
  return std::array{"admin_down", "down", "init", "up"}[static_cast<int>(state)];
}

const char* BfdDiagnosticName(BfdDiagnostic diagnostic) {
  constexpr std::array kNames = {"No Diagnostic",
                                 "Control Detection Time Expired",
                                 "Echo Function Failed",
                                 "Neighbor Signaled Session Down",
                                 "Forwarding Plane Reset",
                                 "Path Down",
                                 "Concatenated Path Down",
                                 "Administratively Down",
                                 "Reverse Concatenated Path Down",
                                 "Invalid Diagnostic"};
  return kNames[std::min(static_cast<size_t>(diagnostic), kNames.size() - 1)];
}

std::optional<BfdPacket> BfdPacket::Parse(std::string frame) {
  Packet packet = {reinterpret_cast<uint8_t*>(frame.data()), static_cast<uint32_t>(frame.size())};
  FlowKey key;
  if (!packet.Parse(key) || packet.l4 == 0 || key.ip_ttl != kOneHopTtl ||
      packet.l4_length < sizeof(udphdr) + sizeof(Control))
    return std::nullopt;
  const auto control = Load<Control>(packet.data + packet.l4 + sizeof(udphdr));
  if (control.version_and_diagnostic >> 5 != kVersion || control.length < sizeof(Control) ||
      control.length > packet.l4_length - sizeof(udphdr) || control.multiplier == 0 ||
      control.my_discriminator == 0 || (control.state_and_flags & kAuthenticatedOrMultipoint) != 0)
    return std::nullopt;
  return BfdPacket{.state = static_cast<BfdState>(control.state_and_flags >> 6),
                   .diagnostic = static_cast<BfdDiagnostic>(control.version_and_diagnostic & 0x1f),
                   .poll = (control.state_and_flags & kPoll) != 0,
                   .final = (control.state_and_flags & kFinal) != 0,
                   .multiplier = control.multiplier,
                   .my_discriminator = ntohl(control.my_discriminator),
                   .your_discriminator = ntohl(control.your_discriminator),
                   .min_tx_us = ntohl(control.min_tx),
                   .min_rx_us = ntohl(control.min_rx)};
}

std::vector<uint8_t> BfdPacket::Frame(const MacAddress& source) const {
  constexpr uint16_t kUdpBytes = sizeof(udphdr) + sizeof(Control);
  iphdr ip = {.ihl = 5,
              .version = 4,
              .tos = IPTOS_CLASS_CS6,
              .tot_len = htons(sizeof(iphdr) + kUdpBytes),
              .ttl = kOneHopTtl,
              .protocol = IPPROTO_UDP,
              .saddr = htonl(kSourceIp),
              .daddr = htonl(kDestinationIp)};
  ip.check = InternetChecksum(reinterpret_cast<const uint8_t*>(&ip), sizeof(ip));

  std::vector<uint8_t> frame;
  const auto append = [&](const auto& header) {
    frame.resize(frame.size() + sizeof(header));
    Store(frame.data() + frame.size() - sizeof(header), header);
  };
  append(kDestinationMac);
  append(source);
  append(htons(ETH_P_IP));
  append(ip);
  append(std::array<uint16_t, 4>{htons(0xc000 | my_discriminator), htons(kBfdUdpPort),
                                 htons(kUdpBytes)});
  append(Control{static_cast<uint8_t>(kVersion << 5 | static_cast<int>(diagnostic)),
                 static_cast<uint8_t>(static_cast<int>(state) << 6 | (poll ? kPoll : 0) |
                                      (final ? kFinal : 0)),
                 multiplier, sizeof(Control), htonl(my_discriminator), htonl(your_discriminator),
                 htonl(min_tx_us), htonl(min_rx_us)});
  return frame;
}

}  // namespace flowtier
