// Connection: what is kept of one conversation, and how its packets move it along.

#ifndef FLOWTIER_DATAPATH_CONNTRACK_CONNECTION_H_
#define FLOWTIER_DATAPATH_CONNTRACK_CONNECTION_H_

#include <netinet/in.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "absl/numeric/int128.h"
#include "absl/strings/string_view.h"
#include "datapath/model/resource.h"

namespace flowtier {

inline constexpr uint16_t kTcpFin = 0x01;
inline constexpr uint16_t kTcpSyn = 0x02;
inline constexpr uint16_t kTcpRst = 0x04;
inline constexpr uint16_t kTcpAck = 0x10;

// One direction of a connection, in host order. An ICMP request's ports are its identifier and its
// type, and its reply has the same two the other way round.
struct Tuple {
  // Packed, since the stored form has no room to align a 128-bit integer.
  struct Address {
    Address(absl::uint128 value = 0)
        : high(absl::Uint128High64(value)), low(absl::Uint128Low64(value)) {}
    absl::uint128 Value() const { return absl::MakeUint128(high, low); }
    friend bool operator==(Address, Address) = default;

    uint64_t high;
    uint64_t low;
  };

  Address source;
  Address destination;
  uint16_t source_port = 0;
  uint16_t destination_port = 0;
  uint16_t zone = 0;
  uint8_t protocol = 0;
  bool ipv6 = false;

  Tuple Reversed() const {
    return {destination, source, destination_port, source_port, zone, protocol, ipv6};
  }
  bool IsIcmp() const { return protocol == (ipv6 ? int{IPPROTO_ICMPV6} : IPPROTO_ICMP); }
  bool HasPorts() const {
    return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP;
  }

  friend bool operator==(const Tuple&, const Tuple&) = default;

  template <typename H>
  friend H AbslHashValue(H state, const Tuple& tuple) {
    return H::combine(std::move(state), tuple.source.high, tuple.source.low, tuple.destination.high,
                      tuple.destination.low,
                      uint64_t{tuple.source_port} << 48 | uint64_t{tuple.destination_port} << 32 |
                          uint64_t{tuple.zone} << 16 | tuple.protocol);
  }
};

// How far a connection has got. Sequence numbers are not followed, since most packets never come
// here.
struct Progress {
  // Whether a TCP packet with these flags can belong to any connection.
  static bool IsSane(uint16_t tcp_flags);

  // After a packet. Those of other protocols have no flags.
  Progress After(uint8_t protocol, uint16_t tcp_flags, bool reply) const;

  bool Closed() const { return reset || fins == kBothWays; }

  friend bool operator==(Progress, Progress) = default;

  static constexpr uint8_t kBothWays = 3;  // A bit for each direction.

  uint8_t replied : 1 = 0;
  uint8_t assured : 1 = 0;   // For TCP the handshake is done, and otherwise it has a reply.
  uint8_t repeated : 1 = 0;  // It has had a second packet.
  uint8_t reset : 1 = 0;
  uint8_t fins : 2 = 0;
  uint8_t heard : 2 = 0;  // Who has gone on since the reset.
};

struct Marks {
  uint32_t mark = 0;
  absl::uint128 label = 0;
};

// The stored form. Changing it takes a new version of the file.
struct Connection {
  Phase GetPhase() const;

  uint64_t serial;  // Never zero, and never reused.
  int64_t used_ms;
  std::array<Tuple, 2> tuples;  // As the first packet came, and as replies come. NAT lies between.
  Tuple::Address label;
  uint32_t mark;
  Progress progress;
  bool has_flows;  // It may have, so changes must be announced.
  uint8_t unused[10];
};

static_assert(sizeof(Tuple) == 40 && sizeof(Connection) == 128);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_CONNTRACK_CONNECTION_H_
