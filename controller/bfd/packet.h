// BFD's control packets, in the frames that Open vSwitch sends and expects.

#ifndef FLOWTIER_CONTROLLER_BFD_PACKET_H_
#define FLOWTIER_CONTROLLER_BFD_PACKET_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "datapath/model/types.h"

namespace flowtier {

// The values of both are RFC 5880's.
enum class BfdState : uint8_t { kAdminDown, kDown, kInit, kUp };
enum class BfdDiagnostic : uint8_t { kNone, kExpired, kNeighborDown = 3 };

const char* BfdStateName(BfdState state);
const char* BfdDiagnosticName(BfdDiagnostic diagnostic);

struct BfdPacket {
  BfdState state = BfdState::kDown;
  BfdDiagnostic diagnostic = BfdDiagnostic::kNone;
  bool poll = false;
  bool final = false;
  uint8_t multiplier = 0;
  uint32_t my_discriminator = 0;
  uint32_t your_discriminator = 0;
  uint32_t min_tx_us = 0;
  uint32_t min_rx_us = 0;

  // Unset if the frame is one that a session must discard.
  static std::optional<BfdPacket> Parse(std::string frame);
  std::vector<uint8_t> Frame(const MacAddress& source) const;

  friend bool operator==(const BfdPacket&, const BfdPacket&) = default;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_BFD_PACKET_H_
