// Coming in and going out by tunnel ports.

#include <netinet/in.h>
#include <linux/if_ether.h>

#include <algorithm>
#include <bit>

#include "datapath/translate/translator.h"

namespace flowtier {
namespace {

using enum Field;

void SetAddress(MetadataKey& metadata, Field ipv4, Field ipv6, IpAddress address) {
  Describe(ipv4).Set(metadata, address.IsIpv4() ? address.Value() : 0);
  Describe(ipv6).Set(metadata, address.IsIpv4() ? 0 : address.Value());
}

}  // namespace

void Upcall::SetTunnel(const ft_tunnel& tunnel) {
  Describe(kTunId).Set(metadata, tunnel.key);
  metadata.tun_metadata0 = tunnel.option;
  SetAddress(metadata, kTunSrc, kTunIpv6Src, IpAddress::FromWords(tunnel.remote));
  SetAddress(metadata, kTunDst, kTunIpv6Dst, IpAddress::FromWords(tunnel.local));
}

// The fields come from the port and the flow's key, so that the flow can be translated again. What
// neither has is hidden. Returns false if the packet is another port's.
bool Translator::EnterByTunnel(const TunnelSpec& tunnel) {
  const FlowKey& key = packet_.key;
  MetadataKey& metadata = context_.Metadata();
  MetadataKey hidden;
  const auto hide = [&](Field field) { Describe(field).Set(hidden, Describe(field).AllOnes()); };

  const uint32_t id = tunnel.key.value_or(ntohl(key.tun_id));
  Describe(kTunId).Set(metadata, id);
  if (!tunnel.key) context_.consulted.tun_id = UINT32_MAX;

  std::optional<IpAddress> remote = tunnel.remote;
  if (!remote || tunnel.option) context_.consulted.tun_src = UINT32_MAX;
  metadata.tun_metadata0 = tunnel.option ? key.tun_option : 0;
  if (!remote && !tunnel.option && key.tun_src != 0) remote = IpAddress::Ipv4(ntohl(key.tun_src));
  remote ? SetAddress(metadata, kTunSrc, kTunIpv6Src, *remote) : hide(kTunIpv6Src);

  const IpAddress local = tunnel.FixedLocal();
  local.IsUnspecified() ? hide(remote && remote->IsIpv4() ? kTunDst : kTunIpv6Dst)
                        : SetAddress(metadata, kTunDst, kTunIpv6Dst, local);
  if (!remote && tunnel.option) {  // The option has taken the address's place in the key.
    hide(kTunSrc);
    if (local.IsUnspecified()) hide(kTunDst);
  }
  if (hidden.Any()) context_.SetTunnel(Boxed(hidden));

  // A new port may take over a flow's packets, which a filter on their shared device would not see.
  if (!remote || (tunnel.key && tunnel.remote)) return true;
  basis_.depends_on_port_set = true;
  const uint32_t kind = tunnel.DeviceKind();
  for (const TunnelSpec::Identity& narrower : std::initializer_list<TunnelSpec::Identity>{
           {kind, remote, id}, {kind, remote, std::nullopt}, {kind, std::nullopt, id}}) {
    if (narrower == tunnel.Identify()) break;
    if (!pipeline_.HasTunnel(narrower)) continue;
    MakeUncacheable("another tunnel port takes such packets");
    verdict_.drop_reason = DropReason::kUnknownTunnel;
    return false;
  }
  return true;
}

// Tenants may run BFD of their own through a tunnel, but not under key 0.
bool Translator::IsBfd(const Pipeline::Port& port) {
  if (!port.bfd || (port.tunnel && !port.tunnel->key && packet_.key.tun_id != 0)) return false;
  return context_.Has(Prerequisite::kIpv4) && context_.Read(kUdpDst) == kBfdUdpPort;
}

// What a packet came in with is the host's own address, so it does not count.
std::optional<IpAddress> Translator::RemoteFor(const TunnelSpec& tunnel) {
  if (tunnel.remote) return tunnel.remote;
  std::optional<Field> field = context_.Now().tunnel_remote;
  if (packet_.key.in_port == 0 && !field)
    field = context_.Read(kTunDst) != 0 ? kTunDst : kTunIpv6Dst;
  if (!field) return std::nullopt;
  const FieldValue value = context_.Read(*field);
  const IpAddress remote =
      field == kTunDst ? IpAddress::Ipv4(static_cast<uint32_t>(value)) : IpAddress(value);
  return remote.IsUnicast() && tunnel.Reaches(remote) ? std::optional(remote) : std::nullopt;
}

void Translator::SendByTunnel(PortId id, const TunnelSpec& tunnel) {
  const auto unreachable = [&](absl::FunctionRef<std::string()> why) {
    dependencies_.lost_copies.push_back(DropReason::kUnreachable);
    Note([&] { return absl::StrCat(TunnelTypeName(tunnel.type), ": ", why()); });
  };
  basis_.depends_on_port_set = true;  // Its own may change, and the path's device may become one.
  const std::optional<IpAddress> remote = RemoteFor(tunnel);
  if (!remote) {
    return unreachable(
        [] { return "no unicast tun_dst or tun_ipv6_dst that suits the port is set"; });
  }
  const FieldValue key = tunnel.key ? *tunnel.key : context_.Read(kTunId);
  if (key > tunnel.LargestKey()) return unreachable([] { return "tun_id is too large for it"; });

  // The kernel's GRE over IPv6 sends from the route's address, whatever it is told.
  const IpAddress local = tunnel.FixedLocal();
  const bool routes_choice = tunnel.type == TunnelType::kGre && !remote->IsIpv4();
  const auto found = pipeline_.GetState().paths.Find(
      {*remote, routes_choice ? IpAddress() : local, tunnel.UdpPort()});
  const Path& path = found.first;
  found.second ? dependencies_.state.push_back(*found.second)
               : MakeUncacheable("too many tunnel endpoints are in use");
  if (!path.unreachable.empty()) {
    return unreachable([&] { return remote->Text() + " is unreachable: " + path.unreachable; });
  }
  if (!local.IsUnspecified() && path.local != local) {
    return unreachable([&] { return "the route must have `src " + local.Text() + "`"; });
  }

  const uint32_t tag = context_.Has(Prerequisite::kVlan) ? kVlanTagBytes : 0;
  const uint32_t mtu = std::clamp<uint32_t>(path.mtu, kLeastUnderlayMtu, FT_MAX_MTU);
  const auto data = static_cast<uint32_t>(tunnel.option ? context_.Read(kTunMetadata0) : 0);
  Encap encap = {
      .type = tunnel.type,
      .key = static_cast<uint32_t>(key),
      .option = data != 0 ? tunnel.option : std::nullopt,
      .option_data = data,
      .udp_port = tunnel.UdpPort(),
      .remote = *remote,
      .local = path.local,
      .max_frame = mtu - tunnel.Overhead(*remote) - tag - (data != 0 ? GeneveOption::kBytes : 0),
      .underlay = pipeline_.PortOf(path.ifindex)};
  // A mirror's copy must not make packets too long. The tunnel's device fragments it.
  if (context_.Now().observing && remote->IsIpv4()) {
    encap.max_frame = FT_MAX_MTU + kEthHeaderBytes + kVlanTagBytes;
  } else if (encap.underlay != PortId{}) {
    encap.macs = path.macs;
  }
  Note([&] {
    return absl::StrCat(TunnelTypeName(tunnel.type), ": key ", encap.key, ", from ",
                        path.local.Text(), " to ", remote->Text(), " by way of ",
                        path.next_hop.Text(), ", with an inner MTU of ",
                        encap.max_frame - kEthHeaderBytes);
  });
  context_.AddStep({.target = Step::Target::kPort, .port = id, .encap = Boxed(encap)});
}

// A tunnel port believes the key and the inner frame of whatever reaches the host's tunnel device,
// so only the underlay may send there. `egress` is null for `host`.
bool Translator::RefuseForgedTunnel(const Pipeline::Port* egress) {
  if (pipeline_.TunnelKinds().empty()) return false;
  const Pipeline::Port* ingress = pipeline_.FindPort(PortId{ntohs(packet_.key.in_port)});
  if (ingress == nullptr || MaySendOuterPackets(*ingress, egress) || !IsOuterPacket()) return false;
  // The host takes these only by a VLAN device, which somebody has made for them.
  if (!ingress->container && context_.Read(kVlanTci, 0x0fff) != 0) return false;

  basis_.depends_on_port_set = true;
  if (std::ranges::count(dependencies_.lost_copies, DropReason::kForgedTunnel) != 0) return true;
  dependencies_.lost_copies.push_back(DropReason::kForgedTunnel);
  Note([&] {
    return absl::StrCat("it is a tunnel's outer packet, ",
                        ingress->container  ? "which no container may send"
                        : egress == nullptr ? "and the host has no address on its ingress port"
                                            : "and no tunnel runs over that port to the host");
  });
  return true;
}

bool Translator::MaySendOuterPackets(const Pipeline::Port& ingress, const Pipeline::Port* egress) {
  using Gateway = UnderlayRole::Gateway;
  if (ingress.container) return false;
  if (!ingress.role.is_virtual) return true;
  if (egress == nullptr) return ingress.role.has_address;
  if (egress->role.gateway != Gateway::kIfInOverlay) return egress->role.gateway == Gateway::kNo;
  basis_.depends_on_port_set = true;
  return !egress->bridge->has_tunnel;
}

// Whether one of the tunnel devices could take the packet, as it would now be sent.
bool Translator::IsOuterPacket() {
  const FlowKey& key = context_.Now().actual;
  // The parser stops at a third tag, but the host looks behind any number whose VLAN id is 0.
  if (key.eth_type == htons(ETH_P_8021Q) || key.eth_type == htons(ETH_P_8021AD)) return true;
  if (!context_.Has(Prerequisite::kIp)) return false;
  context_.Consult(Describe(kIpProto).Mask());
  // It also stops at IPv6 headers that overrun the payload length, but the host goes on if that is
  // zero, as in a jumbogram.
  if (key.eth_type == htons(ETH_P_IPV6) && key.ip_proto == IPPROTO_HOPOPTS) return true;
  return std::ranges::any_of(pipeline_.TunnelKinds(), [&](uint32_t kind) {
    if (kind >= FT_GRE) return key.ip_proto == IPPROTO_GRE;
    if (key.ip_proto != IPPROTO_UDP) return false;
    ShowTupleFrom(context_.Now().actual_from);
    if (Suspended()) return false;
    // Only as far as the first bit that differs, so that other ports share a few flows.
    const unsigned differing = (ntohs(key.tp_dst) ^ kind) & UINT16_MAX;
    context_.ConsultActual(Describe(kTpDst).Place(UINT16_MAX & -std::bit_floor(differing | 1)));
    return differing == 0;
  });
}

}  // namespace flowtier
