// The frames of one connection, on the client's side of a switch and on the server's. NAT may lie
// between. TCP segments have the numbers that real endpoints would give them.

#ifndef FLOWTIER_TESTS_SYSTEM_CONNTRACK_CONVERSATION_H_
#define FLOWTIER_TESTS_SYSTEM_CONNTRACK_CONVERSATION_H_

#include <netinet/in.h>

#include <cstdint>
#include <ostream>
#include <string>

#include "flowtier/v1/switch.pb.h"
#include "tests/system/harness/traffic.h"

namespace flowtier {

inline constexpr uint16_t kFin = 0x01;
inline constexpr uint16_t kSyn = 0x02;
inline constexpr uint16_t kRst = 0x04;
inline constexpr uint16_t kAck = 0x10;

// A connection's addresses and ports on one side of the switch.
struct Ends {
  // Of a client's frame, which has no tags, IP options or extension headers.
  static Ends Of(const Frame& frame);
  // Of a listed connection.
  static Ends Inside(const v1::Connection& connection);
  static Ends Outside(const v1::Connection& connection);

  friend auto operator<=>(const Ends&, const Ends&) = default;

  std::string client = "10.0.0.1";
  uint16_t client_port = 1000;
  std::string server = "10.0.0.2";
  uint16_t server_port = 80;
};

void PrintTo(const Ends& ends, std::ostream* out);

// A frame as it goes in, and as it comes out if it is let through.
struct Crossing {
  PortFrame in;
  PortFrame out;
};

struct Conversation {
  // Both move the sender's sequence number on. UDP ignores the flags.
  Crossing FromClient(uint16_t flags = kAck, size_t bytes = 0);
  Crossing FromServer(uint16_t flags = kAck, size_t bytes = 0);

  // A copy for a forger, whose idea of each end's next sequence number is off by so much.
  Conversation Skewed(int32_t client, int32_t server) const;

  uint8_t protocol = IPPROTO_TCP;
  Ends inside;
  Ends outside = inside;
  int client_host = 1;
  int server_host = 2;
  uint32_t client_seq = 0x10000000;
  uint32_t server_seq = 0x90000000;
};

inline Conversation Tcp(int client_port) {
  return {.inside = {.client_port = static_cast<uint16_t>(client_port)}};
}

inline Conversation Udp(int client_port) {
  return {.protocol = IPPROTO_UDP, .inside = Tcp(client_port).inside};
}

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_CONNTRACK_CONVERSATION_H_
