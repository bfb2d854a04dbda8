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

absl::StatusOr<std::optional<MacAddress>> DecodeMac(const std::string& bytes) {
  if (bytes.empty()) return std::nullopt;
  MacAddress mac;
  if (bytes.size() != mac.size()) return InvalidError("a MAC address has 6 bytes");
  std::ranges::copy(bytes, mac.begin());
  return mac;
}

absl::StatusOr<BfdSpec> DecodeBfd(const v1::Port::Bfd& bfd) {
  if (bfd.multiplier() > UINT8_MAX) return InvalidError("BFD's multiplier is at most 255");
  BfdSpec spec;
  if (bfd.min_tx_ms() != 0) spec.min_tx_ms = bfd.min_tx_ms();
  if (bfd.min_rx_ms() != 0) spec.min_rx_ms = bfd.min_rx_ms();
  if (bfd.multiplier() != 0) spec.multiplier = bfd.multiplier();
  return spec;
}

void EncodeRates(const PortSpec& spec, v1::Port& port) {
  if (spec.policing != Policing()) {
    v1::Port::Policing& policing = *port.mutable_policing();
    policing.set_kbps(spec.policing.kbps);
    policing.set_burst_kilobits(spec.policing.burst_kilobits);
    policing.set_packets_per_second(spec.policing.packets_per_second);
    policing.set_burst_packets(spec.policing.burst_packets);
  }
  if (!spec.options.shaping) return;
  port.mutable_shaping()->set_max_kbps(spec.options.shaping->max_kbps);
  for (const Shaping::Queue& each : spec.options.shaping->queues) {
    v1::Port::Shaping::Queue& queue = *port.mutable_shaping()->add_queues();
    queue.set_id(each.id);
    queue.set_min_kbps(each.min_kbps);
    queue.set_max_kbps(each.max_kbps);
    queue.set_burst_kilobits(each.burst_kilobits);
    queue.set_priority(each.priority);
  }
}

void DecodeRates(const v1::Port& port, PortSpec& spec) {
  const v1::Port::Policing& policing = port.policing();
  spec.policing = {policing.kbps(), policing.burst_kilobits(), policing.packets_per_second(),
                   policing.burst_packets()};
  if (!port.has_shaping()) return;
  Shaping& shaping = spec.options.shaping.emplace(Shaping{port.shaping().max_kbps()});
  for (const v1::Port::Shaping::Queue& queue : port.shaping().queues()) {
    shaping.queues.push_back(
        {queue.id(), queue.min_kbps(), queue.max_kbps(), queue.burst_kilobits(), queue.priority()});
  }
}

void EncodeBond(const BondSpec& spec, v1::Port::Bond& bond) {
  for (const std::string& member : spec.members) bond.add_members(member);
  bond.set_mode(spec.lacp ? v1::Port::Bond::MODE_LACP : v1::Port::Bond::MODE_ACTIVE_BACKUP);
  bond.set_fast_lacp(spec.fast_lacp);
}

BondSpec DecodeBond(const v1::Port::Bond& bond) {
  return {{bond.members().begin(), bond.members().end()},
          bond.mode() == v1::Port::Bond::MODE_LACP,
          bond.fast_lacp()};
}

}  // namespace

v1::Bridge EncodeBridgeSpec(const BridgeSpec& spec) {
  v1::Bridge bridge;
  bridge.set_name(spec.name);
  bridge.mutable_labels()->insert(spec.labels.begin(), spec.labels.end());
  bridge.set_mac_ageing_seconds(spec.mac_ageing_seconds);
  bridge.set_mac_table_size(spec.mac_table_size);
  bridge.set_table_miss(static_cast<v1::Bridge::TableMiss>(spec.table_miss));
  bridge.set_report_invalid_ttl(spec.report_invalid_ttl);
  bridge.set_multicast_snooping(static_cast<v1::Bridge::Snooping>(spec.snooping));
  if (spec.geneve_option) {
    bridge.mutable_geneve_option()->set_option_class(spec.geneve_option->option_class);
    bridge.mutable_geneve_option()->set_type(spec.geneve_option->type);
  }
  return bridge;
}

absl::StatusOr<BridgeSpec> DecodeBridgeSpec(const v1::Bridge& bridge) {
  BridgeSpec spec = {bridge.name(),
                     {bridge.labels().begin(), bridge.labels().end()},
                     bridge.mac_ageing_seconds(),
                     bridge.mac_table_size(),
                     static_cast<TableMiss>(bridge.table_miss()),
                     bridge.report_invalid_ttl()};
  spec.snooping = static_cast<Snooping>(bridge.multicast_snooping());
  if (!bridge.has_geneve_option()) return spec;
  const v1::Bridge::GeneveOption& option = bridge.geneve_option();
  if (option.option_class() > UINT16_MAX || option.type() > UINT8_MAX)
    return InvalidError("a Geneve option's class has 16 bits, and its type 8");
  spec.geneve_option = {static_cast<uint16_t>(option.option_class()),
                        static_cast<uint8_t>(option.type())};
  return spec;
}

v1::Port EncodePortSpec(const PortSpec& spec) {
  v1::Port port;
  port.set_name(spec.name);
  port.set_bridge(spec.bridge);
  port.set_number(Raw(spec.number.value_or(PortNumber{})));
  port.mutable_labels()->insert(spec.labels.begin(), spec.labels.end());
  if (spec.vlans.tag) port.set_tag(*spec.vlans.tag);
  for (const uint16_t vlan : spec.vlans.trunks) port.add_trunks(vlan);
  port.set_mtu(spec.options.mtu);
  port.set_multicast_router(spec.multicast_router);
  EncodeRates(spec, port);
  if (spec.bfd) {
    port.mutable_bfd()->set_min_tx_ms(spec.bfd->min_tx_ms);
    port.mutable_bfd()->set_min_rx_ms(spec.bfd->min_rx_ms);
    port.mutable_bfd()->set_multiplier(spec.bfd->multiplier);
  }
  const v1::FailMode fail_mode =
      spec.options.fail_to_host ? v1::FAIL_MODE_HOST : v1::FAIL_MODE_DROP;
  if (spec.options.kind == PortKind::kPatch) {
    port.mutable_patch()->set_peer(spec.peer);
  } else if (spec.options.kind == PortKind::kTunnel) {
    EncodeTunnel(spec.options.tunnel, *port.mutable_tunnel());
  } else if (spec.options.kind == PortKind::kInternal) {
    port.mutable_internal()->set_fail_mode(fail_mode);
    if (const auto& mac = spec.options.mac)
      port.mutable_internal()->set_mac(mac->data(), mac->size());
  } else {
    port.mutable_device()->set_hook(static_cast<v1::Hook>(spec.options.hook));
    port.mutable_device()->set_fail_mode(fail_mode);
    port.mutable_device()->set_zero_copy(spec.options.zero_copy);
    port.mutable_device()->set_if_absent(static_cast<v1::IfAbsent>(spec.options.if_absent));
    if (spec.options.bond) EncodeBond(*spec.options.bond, *port.mutable_device()->mutable_bond());
  }
  return port;
}

absl::StatusOr<PortSpec> DecodePortSpec(const v1::Port& port) {
  PortSpec spec = {.name = port.name(),
                   .bridge = BridgeName(port.bridge()),
                   .labels = {port.labels().begin(), port.labels().end()},
                   .options = {.hook = static_cast<Hook>(port.device().hook()),
                               .fail_to_host = port.device().fail_mode() == v1::FAIL_MODE_HOST,
                               .zero_copy = port.device().zero_copy(),
                               .if_absent = static_cast<IfAbsent>(port.device().if_absent())},
                   .multicast_router = port.multicast_router()};
  if (port.device().has_bond()) spec.options.bond = DecodeBond(port.device().bond());
  if (port.has_internal()) {
    spec.options = {.fail_to_host = port.internal().fail_mode() == v1::FAIL_MODE_HOST,
                    .kind = PortKind::kInternal};
    ASSIGN_OR_RETURN(spec.options.mac, DecodeMac(port.internal().mac()));
  } else if (port.has_tunnel()) {
    spec.options.kind = PortKind::kTunnel;
    ASSIGN_OR_RETURN(spec.options.tunnel, DecodeTunnel(port.tunnel()));
  } else if (port.has_patch()) {
    spec.options.kind = PortKind::kPatch;
    spec.peer = port.patch().peer();
  }
  spec.options.mtu = port.mtu();
  DecodeRates(port, spec);
  if (port.has_bfd()) {
    ASSIGN_OR_RETURN(spec.bfd, DecodeBfd(port.bfd()));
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
