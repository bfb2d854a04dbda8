// Which connections Open vSwitch's requests to flush them mean.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_CONNECTIONS_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_CONNECTIONS_H_

#include <array>
#include <optional>
#include <vector>

#include "controller/frontend/openflow/codec/protocol.h"
#include "datapath/conntrack/connection.h"
#include "datapath/model/tunnel.h"

namespace flowtier::openflow {

struct ConnectionQuery {
  struct Direction {
    std::optional<IpAddress> source;
    std::optional<IpAddress> destination;
    std::optional<uint16_t> source_port;       // Or ICMP's identifier.
    std::optional<uint16_t> destination_port;  // Or its type.

    friend bool operator==(const Direction&, const Direction&) = default;
  };

  static absl::StatusOr<ConnectionQuery> Read(const Message& message);

  // One whole tuple by itself may be of either direction.
  std::vector<ConnectionFilter> Filters() const;

  std::optional<uint16_t> zone;
  uint8_t protocol = 0;                 // Zero is any.
  std::array<Direction, 2> directions;  // The original, then the reply.
};

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_CONNECTIONS_H_
