#include "tools/frames/frames.h"

#include <arpa/inet.h>
#include <netinet/ether.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <linux/if_ether.h>

#include <cstdlib>
#include <iostream>

#include "absl/strings/escaping.h"

namespace flowtier {
namespace {

// Where a routing header finally sends the packet, and so what its checksum covers.
constexpr const char* kFinalDestination = "fd00::99";

[[noreturn]] void BadAddress(const std::string& text) {
  std::cerr << "BuildFrame: bad address '" << text << "'\n";
  std::abort();
}

void Append(Frame& frame, const auto& bytes) {
  frame.insert(frame.end(), bytes.begin(), bytes.end());
}

void Append16(Frame& frame, std::initializer_list<size_t> values) {
  for (size_t value : values) {
    frame.push_back(value >> 8);
    frame.push_back(value);
  }
}

void Store16(Frame& frame, size_t offset, uint16_t value) {
  frame[offset] = value >> 8;
  frame[offset + 1] = value;
}

Frame Mac(const std::string& text) {
  ether_addr mac;
  if (ether_aton_r(text.c_str(), &mac) == nullptr) BadAddress(text);
  return {mac.ether_addr_octet, mac.ether_addr_octet + ETH_ALEN};
}

bool IsIpv6(const std::string& text) { return text.find(':') != std::string::npos; }

Frame Ip(const std::string& text) {
  Frame bytes(IsIpv6(text) ? 16 : 4);
  if (inet_pton(IsIpv6(text) ? AF_INET6 : AF_INET, text.c_str(), bytes.data()) != 1) {
    BadAddress(text);
  }
  return bytes;
}

uint16_t Checksum(const Frame& bytes) {
  uint64_t sum = 0;
  for (size_t i = 0; i < bytes.size(); ++i) sum += i % 2 == 0 ? bytes[i] << 8 : bytes[i];
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return ~sum;
}

uint16_t PseudoChecksum(const FrameSpec& spec, const Frame& segment) {
  bool routed = false;
  for (uint8_t type : spec.extensions) routed |= type == IPPROTO_ROUTING && IsIpv6(spec.src);
  Frame covered = Ip(spec.src);
  Append(covered, Ip(routed ? kFinalDestination : spec.dst));
  Append16(covered, {spec.proto, segment.size()});
  Append(covered, segment);
  return Checksum(covered);
}

void StoreCrc32c(Frame& segment) {
  uint32_t crc = ~0U;
  for (uint8_t byte : segment) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0x82f63b78 : 0);
  }
  for (int i = 0; i < 4; ++i) segment[8 + i] = ~crc >> (8 * i);
}

Frame TcpHeader(const FrameSpec& spec) {
  Frame options = spec.tcp_options;
  options.resize((options.size() + 3) / 4 * 4, TCPOPT_NOP);
  if (spec.tcp_window_scale) {
    Append(options, Frame{TCPOPT_NOP, TCPOPT_WINDOW, TCPOLEN_WINDOW, *spec.tcp_window_scale});
  }
  const size_t words = 5 + options.size() / 4;
  Frame header;
  Append16(header, {spec.src_port, spec.dst_port, spec.tcp_seq >> 16, spec.tcp_seq & 0xffff,
                    spec.tcp_ack >> 16, spec.tcp_ack & 0xffff, words << 12 | spec.tcp_flags,
                    spec.tcp_window, 0, 0});
  Append(header, options);
  return header;
}

Frame Segment(const FrameSpec& spec) {
  Frame segment;
  const auto start = [&](std::initializer_list<size_t> header) {
    Append16(segment, header);
    Append(segment, spec.payload);
  };
  const size_t type_and_code = (spec.src_port & 0xff) << 8 | (spec.dst_port & 0xff);
  switch (spec.fragment == Fragment::kLater ? int{IPPROTO_NONE} : int{spec.proto}) {
    case IPPROTO_TCP:
      segment = TcpHeader(spec);
      Append(segment, spec.payload);
      Store16(segment, 16, PseudoChecksum(spec, segment));
      break;
    case IPPROTO_UDP:
      start({spec.src_port, spec.dst_port, 8 + spec.payload.size(), 0});
      if (spec.udp_checksum) {
        const uint16_t sum = PseudoChecksum(spec, segment);
        Store16(segment, 6, sum == 0 ? 0xffff : sum);
      }
      break;
    case IPPROTO_SCTP:
      start({spec.src_port, spec.dst_port, 0, 1, 0, 0});
      StoreCrc32c(segment);
      break;
    case IPPROTO_ICMP:
      start({type_and_code, 0, spec.icmp_id, 1});
      Store16(segment, 2, Checksum(segment));
      break;
    case IPPROTO_ICMPV6:
      start({type_and_code, 0, spec.icmp_id, 1});
      Store16(segment, 2, PseudoChecksum(spec, segment));
      break;
    default:
      start({});
  }
  return segment;
}

Frame Ipv4Packet(const FrameSpec& spec) {
  const Frame segment = Segment(spec);
  const size_t words = 5 + spec.option_words;
  const size_t fragment = spec.fragment == Fragment::kFirst   ? 0x2000
                          : spec.fragment == Fragment::kLater ? 185
                                                              : 0;
  Frame packet;
  Append16(packet, {0x4000 | words << 8 | spec.tos, 4 * words + segment.size(), 1, fragment,
                    size_t{spec.ttl} << 8 | spec.proto, 0});
  Append(packet, Ip(spec.src));
  Append(packet, Ip(spec.dst));
  packet.resize(4 * words, IPOPT_NOP);
  Store16(packet, 10, Checksum(packet));
  Append(packet, segment);
  return packet;
}

Frame Extension(uint8_t type, size_t next, Fragment fragment) {
  Frame header;
  if (type == IPPROTO_FRAGMENT) {
    const size_t offset = fragment == Fragment::kLater ? 185 << 3 : fragment == Fragment::kFirst;
    Append16(header, {next << 8, offset, 0, 1});
  } else if (type == IPPROTO_ROUTING) {
    Append16(header, {next << 8 | 2, 0x0201, 0, 0});
    Append(header, Ip(kFinalDestination));
  } else if (type == IPPROTO_AH) {
    Append16(header, {next << 8 | 2, 0, 0, 1, 0, 1, 0, 0});
  } else {
    Append16(header, {next << 8, 0x0104, 0, 0});  // One PadN option.
  }
  return header;
}

Frame Ipv6Packet(const FrameSpec& spec) {
  std::vector<uint8_t> chain = spec.extensions;
  if (spec.fragment != Fragment::kNo) chain.push_back(IPPROTO_FRAGMENT);
  chain.push_back(spec.proto);
  Frame payload;
  for (size_t i = 0; i + 1 < chain.size(); ++i) {
    Append(payload, Extension(chain[i], chain[i + 1], spec.fragment));
  }
  Append(payload, Segment(spec));

  Frame packet;
  Append16(packet, {0x6000 | size_t{spec.tos} << 4 | spec.flow_label >> 16,
                    spec.flow_label & 0xffff, payload.size(), size_t{chain[0]} << 8 | spec.ttl});
  Append(packet, Ip(spec.src));
  Append(packet, Ip(spec.dst));
  Append(packet, payload);
  return packet;
}

}  // namespace

Frame BuildFrame(const FrameSpec& spec) {
  Frame frame = Mac(spec.eth_dst);
  Append(frame, Mac(spec.eth_src));
  for (const VlanTag& tag : spec.vlans) Append16(frame, {tag.tpid, tag.tci});
  if (spec.eth_type) {
    Append16(frame, {*spec.eth_type});
    Append(frame, spec.payload);
  } else if (spec.arp) {
    Append16(frame, {ETH_P_ARP, 1, ETH_P_IP, 0x0604, *spec.arp});
    for (const Frame& part : {Mac(spec.eth_src), Ip(spec.src), Mac(spec.eth_dst), Ip(spec.dst)}) {
      Append(frame, part);
    }
    Append(frame, spec.payload);
  } else if (IsIpv6(spec.src)) {
    Append16(frame, {ETH_P_IPV6});
    Append(frame, Ipv6Packet(spec));
  } else {
    Append16(frame, {ETH_P_IP});
    Append(frame, Ipv4Packet(spec));
  }
  frame.resize(frame.size() + spec.padding);
  return frame;
}

std::string Hex(const Frame& frame) {
  return absl::BytesToHexString({reinterpret_cast<const char*>(frame.data()), frame.size()});
}

}  // namespace flowtier
