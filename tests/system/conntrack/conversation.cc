#include "tests/system/conntrack/conversation.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>

#include <algorithm>
#include <array>
#include <utility>

namespace flowtier {
namespace {

std::string FormatAddress(const void* bytes, size_t size) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(size == 4 ? AF_INET : AF_INET6, bytes, text.data(), text.size());
}

Ends EndsOf(const v1::Endpoints& listed) {
  return {FormatAddress(listed.source().data(), listed.source().size()),
          static_cast<uint16_t>(listed.source_port()),
          FormatAddress(listed.destination().data(), listed.destination().size()),
          static_cast<uint16_t>(listed.destination_port())};
}

Ends Reversed(const Ends& ends) {
  return {ends.server, ends.server_port, ends.client, ends.client_port};
}

// From `ends.client` to `ends.server`, and padded as a wire would have it.
Frame Addressed(FrameSpec spec, const Ends& ends) {
  spec.src = ends.client;
  spec.src_port = ends.client_port;
  spec.dst = ends.server;
  spec.dst_port = ends.server_port;
  Frame frame = BuildFrame(spec);
  frame.resize(std::max<size_t>(frame.size(), ETH_ZLEN));
  return frame;
}

FrameSpec NextPacket(uint8_t protocol, uint16_t flags, size_t bytes, uint32_t& seq, uint32_t ack) {
  const uint32_t next = seq + bytes + ((flags & (kSyn | kFin)) != 0 ? 1 : 0);
  return {.proto = protocol,
          .tcp_flags = flags,
          .tcp_seq = std::exchange(seq, next),
          .tcp_ack = (flags & kAck) != 0 ? ack : 0,
          .payload = std::string(bytes, 'x')};
}

}  // namespace

Ends Ends::Of(const Frame& frame) {
  const bool ipv6 = frame.at(ETH_HLEN) >> 4 == 6;
  const size_t size = ipv6 ? 16 : 4;
  const size_t source = ETH_HLEN + (ipv6 ? 8 : 12);
  const auto port = [&](size_t n) {
    const size_t at = source + 2 * size + 2 * n;
    return static_cast<uint16_t>(frame.at(at) << 8 | frame.at(at + 1));
  };
  return {FormatAddress(&frame.at(source), size), port(0),
          FormatAddress(&frame.at(source + size), size), port(1)};
}

Ends Ends::Inside(const v1::Connection& connection) { return EndsOf(connection.original()); }

Ends Ends::Outside(const v1::Connection& connection) {
  return Reversed(EndsOf(connection.reply()));
}

void PrintTo(const Ends& ends, std::ostream* out) {
  *out << ends.client << " port " << ends.client_port << " to " << ends.server << " port "
       << ends.server_port;
}

Crossing Conversation::FromClient(uint16_t flags, size_t bytes) {
  const FrameSpec spec = NextPacket(protocol, flags, bytes, client_seq, server_seq);
  return {{client_host, Addressed(spec, inside)}, {server_host, Addressed(spec, outside)}};
}

Crossing Conversation::FromServer(uint16_t flags, size_t bytes) {
  const FrameSpec spec = NextPacket(protocol, flags, bytes, server_seq, client_seq);
  return {{server_host, Addressed(spec, Reversed(outside))},
          {client_host, Addressed(spec, Reversed(inside))}};
}

Conversation Conversation::Skewed(int32_t client, int32_t server) const {
  Conversation copy = *this;
  copy.client_seq += client;
  copy.server_seq += server;
  return copy;
}

}  // namespace flowtier
