#include "controller/entity_codec.h"

#include "controller/errors.h"

namespace flowtier {

v1::Bridge EncodeBridgeSpec(const BridgeSpec& spec) {
  v1::Bridge bridge;
  bridge.set_name(spec.name);
  bridge.mutable_labels()->insert(spec.labels.begin(), spec.labels.end());
  return bridge;
}

BridgeSpec DecodeBridgeSpec(const v1::Bridge& bridge) {
  return {bridge.name(), {bridge.labels().begin(), bridge.labels().end()}};
}

v1::Port EncodePortSpec(const PortSpec& spec) {
  v1::Port port;
  port.set_name(spec.name);
  port.set_bridge(spec.bridge);
  port.set_number(Raw(spec.number.value_or(PortNumber{})));
  port.mutable_labels()->insert(spec.labels.begin(), spec.labels.end());
  port.mutable_device()->set_hook(static_cast<v1::Hook>(spec.options.hook));
  port.mutable_device()->set_fail_mode(spec.options.fail_to_host ? v1::FAIL_MODE_HOST
                                                                 : v1::FAIL_MODE_DROP);
  return port;
}

absl::StatusOr<PortSpec> DecodePortSpec(const v1::Port& port) {
  PortSpec spec = {.name = port.name(),
                   .bridge = BridgeName(port.bridge()),
                   .labels = {port.labels().begin(), port.labels().end()},
                   .options = {.hook = static_cast<Hook>(port.device().hook()),
                               .fail_to_host = port.device().fail_mode() == v1::FAIL_MODE_HOST}};
  if (port.number() > Raw(kMaxPortNumber) && port.number() != Raw(kLocalPort)) {
    return InvalidError("port number ", port.number(), " is out of range: the largest is ",
                        Raw(kMaxPortNumber));
  }
  if (port.number() != 0) spec.number = static_cast<PortNumber>(port.number());
  return spec;
}

}  // namespace flowtier
