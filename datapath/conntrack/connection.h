// Connection: a copy of an entry of the connection table, in a form that is easy to read.

#ifndef FLOWTIER_DATAPATH_CONNTRACK_CONNECTION_H_
#define FLOWTIER_DATAPATH_CONNTRACK_CONNECTION_H_

#include <netinet/in.h>

#include <array>
#include <cstdint>
#include <optional>

#include "absl/numeric/int128.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "bpf/shared/context.h"
#include "datapath/model/match.h"
#include "datapath/model/resource.h"
#include "datapath/model/types.h"

namespace flowtier {

inline constexpr uint16_t kTcpFin = 0x01;
inline constexpr uint16_t kTcpSyn = 0x02;
inline constexpr uint16_t kTcpRst = 0x04;
inline constexpr uint16_t kTcpAck = 0x10;

// An ft_tuple in host order.
struct Tuple {
  // Packed, as version 1 of the table stored it.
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

  static Tuple Of(const ft_tuple& shared);
  ft_tuple Shared() const;

  Tuple Reversed() const {
    return {destination, source, destination_port, source_port, zone, protocol, ipv6};
  }
  bool IsIcmp() const { return protocol == (ipv6 ? int{IPPROTO_ICMPV6} : IPPROTO_ICMP); }
  bool HasPorts() const {
    return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP;
  }

  friend bool operator==(const Tuple&, const Tuple&) = default;
};

struct Marks {
  static Marks Of(const ft_marks& shared);
  ft_marks Shared() const;

  uint32_t mark = 0;
  absl::uint128 label = 0;
};

struct Connection {
  // By direction: as the first packet came, and as replies come. NAT lies between the tuples.
  std::array<Tuple, 2> tuples;
  std::array<Counts, 2> counts;
  Marks marks;
  Phase phase;
  ft_state state;
  bool offloaded;
  absl::Duration age;
  absl::Duration left;  // If no more packets come.
};

// Selects the connections that pass every test that is set.
struct ConnectionFilter {
  std::optional<uint16_t> zone;
  // Each is of one direction's addresses, protocol and ports, and of the zone and the marks.
  Match match;
  Match reply;

  static absl::Status Check(const Match& match);
  bool Selects(const Connection& connection) const;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_CONNTRACK_CONNECTION_H_
