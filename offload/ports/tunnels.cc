#include "offload/ports/tunnels.h"

#include <linux/if.h>

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "datapath/base/mapped_file.h"
#include "datapath/base/status_macros.h"
#include "offload/bpf/hooks.h"
#include "spdlog/spdlog.h"

namespace flowtier {
namespace {

constexpr char kPrefix[] = "ftt-";

}  // namespace

Tunnels::Tunnels(const DeviceContext& context, const std::string& instance, PortStates& states)
    : context_(context),
      prefix_(absl::StrFormat("%s%06x", kPrefix, StableHash(instance) >> 40)),
      states_(states),
      table_(context.maps),
      underlay_(context.links, states) {}

std::string Tunnels::NameOf(uint32_t kind) const {
  return absl::StrFormat("%s%05x", prefix_, kind);
}

bool Tunnels::IsDevice(const std::string& name) {
  return absl::StartsWith(name, kPrefix) && name.size() == IFNAMSIZ - 1;
}

absl::Status Tunnels::Set(PortId id, const TunnelSpec& tunnel) {
  RETURN_IF_ERROR(Ensure(tunnel.DeviceKind()));
  ports_.insert(id);
  states_.at(id).tunnel = tunnel;
  SurveyUnderlay();
  Describe(id);
  return absl::OkStatus();
}

void Tunnels::Remove(PortId id) {
  ports_.erase(id);
  context_.table.SetTunnel(id, {});
}

bool Tunnels::Close() {
  return std::erase_if(open_, [&](const auto& entry) {
           const auto& [id, tunnel] = entry;
           if (ports_.contains(id) && states_.at(id).tunnel == tunnel) return false;
           table_.ClearPort(tunnel);
           return true;
         }) != 0;
}

void Tunnels::Open(PortId id) {
  const TunnelSpec& tunnel = *states_.at(id).tunnel;
  if (open_.emplace(id, tunnel).second) table_.SetPort(tunnel, id).IgnoreError();  // It has room.
}

void Tunnels::Settle() {
  Close();
  std::set<uint32_t> idle;
  for (const auto& [kind, device] : devices_) idle.insert(kind);
  for (const PortId id : ports_) {
    Open(id);
    idle.erase(states_.at(id).tunnel->DeviceKind());
  }
  for (const uint32_t kind : idle) {
    const absl::StatusOr<Link> link = context_.links.Get(NameOf(kind));
    if (link.ok())
      context_.lock.SlowCall([&] { context_.links.Delete(link->ifindex).IgnoreError(); });
    Forget(kind, devices_.at(kind));
    devices_.erase(kind);
  }
  if (!idle.empty()) SurveyUnderlay();
}

void Tunnels::Forget(uint32_t kind, Shared& device) {
  if (device.ifindex != 0) context_.table.RemoveTunnelDevice(device.ifindex);
  table_.SetDevice(kind, false);
  device = {};
}

void Tunnels::Recover(PortId id, const TunnelSpec& tunnel) {
  const uint32_t kind = tunnel.DeviceKind();
  if (!devices_.contains(kind)) {
    devices_[kind].inherited = context_.links.Get(NameOf(kind)).ok();
    Ensure(kind).IgnoreError();
  }
  states_.at(id).tunnel = tunnel;
  ports_.insert(id);
  Open(id);
}

void Tunnels::TakeOver() {
  std::vector<std::string> strays = context_.links.Names();
  for (auto& [kind, device] : devices_) {
    std::erase(strays, NameOf(kind));
    if (!std::exchange(device.inherited, false) || device.ifindex == 0) continue;
    absl::Status status = ReplaceTc(device.ifindex, context_.programs.TcFd());
    status.Update(context_.gates.TakeOver(device.ifindex));
    if (!status.ok()) spdlog::warn("device {}: {}", NameOf(kind), std::string(status.message()));
  }
  for (const std::string& name : strays) {
    if (!IsDevice(name) || !absl::StartsWith(name, prefix_)) continue;
    const absl::StatusOr<Link> link = context_.links.Get(name);
    if (link.ok()) context_.links.Delete(link->ifindex).IgnoreError();
  }
}

absl::Status Tunnels::Ensure(uint32_t kind) {
  Shared& device = devices_[kind];
  absl::Status status = SetUp(kind, device);
  if (absl::IsAlreadyExists(status) || absl::StrContains(status.message(), strerror(EADDRINUSE)) ||
      absl::StrContains(status.message(), strerror(EBUSY))) {
    status = absl::FailedPreconditionError(absl::StrCat(
        kind >= FT_GRE ? "another device takes all GRE packets, as Open vSwitch's gre_sys does"
                       : absl::StrCat("UDP port ", kind & 0xffff,
                                      " is in use; remove what has it, or choose a --dst-port"),
        " (", status.message(), ")"));
  }
  device.failure = std::string(status.message());
  return status;
}

// It comes up last, so that no inner packet reaches the host's stack.
absl::Status Tunnels::SetUp(uint32_t kind, Shared& device) {
  const std::string name = NameOf(kind);
  absl::StatusOr<Link> link = context_.links.Get(name);
  if (absl::IsNotFound(link.status())) {
    Forget(kind, device);
    RETURN_IF_ERROR(context_.links.AddTunnel(name, kind, FT_MAX_MTU));
    context_.links.Quieten(name);
    link = context_.links.Get(name);
  }
  RETURN_IF_ERROR(link.status());
  // The tc hook's packets share one record of their outer headers for each processor, so one that
  // waited in a queue would leave with a later one's key.
  if (link->qdisc != "noqueue") RETURN_IF_ERROR(context_.links.RemoveQueue(link->ifindex));
  if (device.ifindex == 0) {
    RETURN_IF_ERROR(context_.table.AddTunnelDevice(link->ifindex, kind));
    table_.SetDevice(kind, true);
    device.ifindex = link->ifindex;
  }
  if (!FindSwitchProgram(device.ifindex)) {
    RETURN_IF_ERROR(AttachTc(device.ifindex, context_.programs.TcFd()));
  }
  device.no_tc = std::string(context_.gates.Ensure(device.ifindex, true).status().message());
  return context_.links.SetFlags(device.ifindex, (IFF_UP | IFF_NOARP) & ~link->flags, true);
}

void Tunnels::SurveyUnderlay() {
  std::vector<TunnelSpec> tunnels;
  for (const PortId id : ports_) tunnels.push_back(*states_.at(id).tunnel);
  underlay_.Survey(tunnels);
  xdp_underlay_ = false;
  hw_underlay_ = {};
  for (const PortId id : underlay_.Addressed()) {
    const PortState& state = states_.at(id);
    xdp_underlay_ |= state.HookInForce() == Hook::kXdp;
    if (state.nic.unusable.empty()) hw_underlay_ = id;
    const auto takes = [&](const TunnelSpec& it) {
      return underlay_.WhyMayRefuse(state, it).empty();
    };
    context_.table.SetFlag(id, FT_PORT_UNFILTERED,
                           unfiltered_.contains(id) && std::ranges::all_of(tunnels, takes));
  }
  std::erase_if(unfiltered_, [&](PortId id) { return !states_.contains(id); });
  table_.SetEndpoints(underlay_.Addressed(), underlay_.Addresses());
  context_.maps.SetUdpTunnelsInUse(devices_.lower_bound(FT_GRE) != devices_.begin());
  if (const absl::Status status = context_.programs.WatchTunnels(Any()); !status.ok()) {
    spdlog::warn("bad tunnel headers will not be counted: {}", std::string(status.message()));
  }
}

void Tunnels::Describe(PortId id) {
  PortState& state = states_.at(id);
  const TunnelSpec& tunnel = *state.tunnel;
  const Shared& device = devices_.at(tunnel.DeviceKind());
  state.ifindex = device.ifindex;
  state.up = device.failure.empty();
  state.no_tc = state.up ? device.no_tc : device.failure;
  state.warnings.assign(state.up ? 0 : 1, device.failure);
  const std::string to_send = underlay_.WhyNeedsStack(tunnel, NameOf(tunnel.DeviceKind()));
  const std::string to_receive =
      to_send.empty() ? underlay_.WhyNeedsStackToReceive(tunnel) : to_send;
  if (tunnel.type != TunnelType::kGre) {
    state.no_xdp_egress = to_send;
    state.no_xdp_ingress =
        xdp_underlay_ ? to_receive : "no port with the xdp hook has an IP address";
  } else {
    state.no_xdp_egress = state.no_xdp_ingress = "XDP has no GRE";
  }
  const auto underlay = states_.find(hw_underlay_);
  if (underlay == states_.end()) {
    state.nic = {.unusable = "no port with hw-tc-offload has an IP address"};
    state.mtu = FT_MAX_MTU;
  } else {
    state.nic = underlay->second.nic;
    if (!to_receive.empty()) state.nic.unusable = to_receive;
    state.mtu = underlay->second.mtu - kEthHeaderBytes -
                tunnel.Overhead(tunnel.remote.value_or(IpAddress::Ipv4(0)));
  }
  context_.table.SetTunnel(id, state, state.up && to_receive.empty());
}

// With a NIC that offloads, there are too many filters to list.
void Tunnels::LookForFilters(PortId id) {
  const auto is_unfiltered = [&](int ifindex) {
    return IsAloneAtTcxIngress(ifindex) && !context_.links.HasOthersIngressFilters(ifindex);
  };
  const PortState& state = states_.at(id);
  if (Any() && underlay_.RoleOf(state).has_address && hw_underlay_ == PortId{} &&
      is_unfiltered(state.ifindex) &&
      std::ranges::all_of(devices_, is_unfiltered, [](auto& it) { return it.second.ifindex; })) {
    unfiltered_.insert(id);
  } else {
    unfiltered_.erase(id);
    context_.table.SetFlag(id, FT_PORT_UNFILTERED, false);
  }
}

std::vector<PortId> Tunnels::Refresh() {
  std::vector<PortId> changed;
  if (!Any()) return changed;
  for (const auto& [kind, device] : devices_) Ensure(kind).IgnoreError();
  SurveyUnderlay();
  for (const PortId id : ports_) {
    const PortState before = states_.at(id);
    Describe(id);
    if (states_.at(id) != before) changed.push_back(id);
  }
  return changed;
}

}  // namespace flowtier
