#include "controller/config/entity_codec.h"

#include <algorithm>
#include <set>

#include "absl/strings/escaping.h"
#include "controller/config/errors.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

void EncodeTunnel(const TunnelSpec& spec, v1::Port::Tunnel& tunnel) {
  tunnel.set_type(static_cast<v1::Port::Tunnel::Type>(spec.type));
  if (spec.remote) tunnel.set_remote(spec.remote->Text());
  if (spec.key) tunnel.set_key(*spec.key);
  if (spec.local) tunnel.set_local(spec.local->Text());
  tunnel.set_dst_port(spec.dst_port);
}

absl::StatusOr<std::optional<IpAddress>> DecodeAddress(const char* which, const std::string& text) {
  const std::optional<IpAddress> address = IpAddress::Parse(text);
  if (address || text.empty()) return address;
  return InvalidError("the ", which, " address '", absl::CHexEscape(text.substr(0, 64)),
                      "' is neither IPv4 nor IPv6");
}

absl::StatusOr<TunnelSpec> DecodeTunnel(const v1::Port::Tunnel& tunnel) {
  if (tunnel.type() == v1::Port::Tunnel::TYPE_UNSPECIFIED ||
      !v1::Port::Tunnel::Type_IsValid(tunnel.type())) {
    return InvalidError("a tunnel needs a type");
  }
  if (tunnel.dst_port() > UINT16_MAX) {
    return InvalidError("UDP port ", tunnel.dst_port(), " is out of range");
  }
  TunnelSpec spec = {.type = static_cast<TunnelType>(tunnel.type()),
                     .dst_port = static_cast<uint16_t>(tunnel.dst_port())};
  if (tunnel.has_key()) spec.key = tunnel.key();
  ASSIGN_OR_RETURN(spec.remote, DecodeAddress("remote", tunnel.remote()));
  ASSIGN_OR_RETURN(spec.local, DecodeAddress("local", tunnel.local()));
  return spec;
}

}  // namespace

v1::Bridge EncodeBridgeSpec(const BridgeSpec& spec) {
  v1::Bridge bridge;
  bridge.set_name(spec.name);
  bridge.mutable_labels()->insert(spec.labels.begin(), spec.labels.end());
  bridge.set_mac_ageing_seconds(spec.mac_ageing_seconds);
  bridge.set_mac_table_size(spec.mac_table_size);
  return bridge;
}

BridgeSpec DecodeBridgeSpec(const v1::Bridge& bridge) {
  return {bridge.name(),
          {bridge.labels().begin(), bridge.labels().end()},
          bridge.mac_ageing_seconds(),
          bridge.mac_table_size()};
}

v1::Port EncodePortSpec(const PortSpec& spec) {
  v1::Port port;
  port.set_name(spec.name);
  port.set_bridge(spec.bridge);
  port.set_number(Raw(spec.number.value_or(PortNumber{})));
  port.mutable_labels()->insert(spec.labels.begin(), spec.labels.end());
  if (spec.vlans.tag) port.set_tag(*spec.vlans.tag);
  for (const uint16_t vlan : spec.vlans.trunks) port.add_trunks(vlan);
  const v1::FailMode fail_mode =
      spec.options.fail_to_host ? v1::FAIL_MODE_HOST : v1::FAIL_MODE_DROP;
  if (spec.options.kind == PortKind::kPatch) {
    port.mutable_patch()->set_peer(spec.peer);
  } else if (spec.options.kind == PortKind::kTunnel) {
    EncodeTunnel(spec.options.tunnel, *port.mutable_tunnel());
  } else if (spec.options.kind == PortKind::kInternal) {
    port.mutable_internal()->set_fail_mode(fail_mode);
  } else {
    port.mutable_device()->set_hook(static_cast<v1::Hook>(spec.options.hook));
    port.mutable_device()->set_fail_mode(fail_mode);
    port.mutable_device()->set_zero_copy(spec.options.zero_copy);
  }
  return port;
}

absl::StatusOr<PortSpec> DecodePortSpec(const v1::Port& port) {
  PortSpec spec = {.name = port.name(),
                   .bridge = BridgeName(port.bridge()),
                   .labels = {port.labels().begin(), port.labels().end()},
                   .options = {.hook = static_cast<Hook>(port.device().hook()),
                               .fail_to_host = port.device().fail_mode() == v1::FAIL_MODE_HOST,
                               .zero_copy = port.device().zero_copy()}};
  if (port.has_internal()) {
    spec.options = {.fail_to_host = port.internal().fail_mode() == v1::FAIL_MODE_HOST,
                    .kind = PortKind::kInternal};
  } else if (port.has_tunnel()) {
    spec.options.kind = PortKind::kTunnel;
    ASSIGN_OR_RETURN(spec.options.tunnel, DecodeTunnel(port.tunnel()));
  } else if (port.has_patch()) {
    spec.options.kind = PortKind::kPatch;
    spec.peer = port.patch().peer();
  }
  const std::set<uint32_t> trunks(port.trunks().begin(), port.trunks().end());
  if (const uint32_t last = std::max(port.tag(), trunks.empty() ? 0 : *trunks.rbegin());
      last > 4095) {
    return InvalidError("VLAN ", last, " is out of range: the largest is 4095");
  }
  if (port.has_tag()) spec.vlans.tag = port.tag();
  spec.vlans.trunks.assign(trunks.begin(), trunks.end());
  if (port.number() > Raw(kMaxPortNumber) && port.number() != Raw(kLocalPort)) {
    return InvalidError("port number ", port.number(), " is out of range: the largest is ",
                        Raw(kMaxPortNumber));
  }
  if (port.number() != 0) spec.number = static_cast<PortNumber>(port.number());
  return spec;
}

}  // namespace flowtier
