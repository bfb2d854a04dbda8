// Bridges and ports as the API's messages, and back. proto/codec.h does the same for rules.

#ifndef FLOWTIER_CONTROLLER_CONFIG_ENTITY_CODEC_H_
#define FLOWTIER_CONTROLLER_CONFIG_ENTITY_CODEC_H_

#include <string>

#include "absl/status/statusor.h"
#include "controller/config/config.h"
#include "flowtier/v1/port.pb.h"

namespace flowtier {

// In the API, an empty name means the default bridge.
inline std::string BridgeName(const std::string& name) {
  return name.empty() ? kDefaultBridge : name;
}

v1::Bridge EncodeBridgeSpec(const BridgeSpec& spec);
absl::StatusOr<BridgeSpec> DecodeBridgeSpec(const v1::Bridge& bridge);

v1::Port EncodePortSpec(const PortSpec& spec);
absl::StatusOr<PortSpec> DecodePortSpec(const v1::Port& port);

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_CONFIG_ENTITY_CODEC_H_
