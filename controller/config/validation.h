// What makes an owner, a bridge and a port valid.

#ifndef FLOWTIER_CONTROLLER_CONFIG_VALIDATION_H_
#define FLOWTIER_CONTROLLER_CONFIG_VALIDATION_H_

#include "controller/config/config.h"

namespace flowtier {

absl::Status ValidateOwner(absl::string_view owner);
absl::Status Validate(const BridgeSpec& bridge);
absl::Status Validate(const PortSpec& port);

// Whether no two ports lay claim to the same packets or the same device.
absl::Status CheckPortsTogether(const Config& config);

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_CONFIG_VALIDATION_H_
