#include "offload/ports/underlay.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace flowtier {
namespace {

bool IsVirtual(const PortState& port) {
  const NicState& nic = port.nic;
  const bool represents_vf = absl::StrContains(nic.port_name, "vf");
  return port.tunnel || represents_vf || nic.driver == "veth" || nic.driver == "netkit" ||
         nic.driver == "tun";
}

bool CanSkipStack(const PortState& port) {
  return port.HookInForce() == Hook::kXdp || port.nic.unusable.empty();
}

}  // namespace

void Underlay::Survey(const std::vector<TunnelSpec>& tunnels) {
  addressed_.clear();
  underlay_names_.clear();
  gateways_.clear();
  if (tunnels.empty()) {
    policy_.Pause();
    routing_is_stale_ = true;  // Nobody listens for routes meanwhile.
    return;
  }
  policy_.Update();
  if (routing_is_stale_) ReadRouting();
  for (const auto& [id, port] : states_) {
    if (port.tunnel) continue;
    const bool addressed = host_devices_.contains(port.ifindex);
    if (addressed) addressed_.push_back(id);
    // A route may lead out of a port that has no address.
    if (addressed || !IsVirtual(port) || CanSkipStack(port)) {
      underlay_names_.push_back(port.device_name);
    }
  }
  std::ranges::sort(addressed_);
  for (const auto& [ifindex, device] : host_devices_) {
    if (device.peer != 0) gateways_[device.peer] = Classify(ifindex, tunnels);
  }
}

void Underlay::ReadRouting() {
  devices_towards_.clear();
  routing_rules_ =
      OrAssumeOne("routing rules", routes_.ok() ? routes_->RulesOnPorts() : routes_.status());
  rp_filters_ = routes_.ok() ? routes_->ReadReversePathFilters() : routes_.status();
  const auto all = links_.Addresses();
  routing_is_stale_ = !all.ok();
  if (!all.ok()) return;
  host_devices_.clear();
  addresses_.clear();
  for (const auto& [ifindex, address] : *all) {
    host_devices_[ifindex].addresses.insert(address);
    addresses_.insert(address);
  }
  for (auto& [ifindex, device] : host_devices_) {
    const absl::StatusOr<Link> link = links_.Get(ifindex);
    if (link.ok() && !link->peer_namespace) device.peer = link->peer;
  }
}

int Underlay::DeviceTowards(const TunnelSpec& tunnel) {
  const PathKey key = {*tunnel.remote, tunnel.FixedLocal(), tunnel.UdpPort()};
  const auto [entry, is_new] = devices_towards_.try_emplace(key, 0);
  const auto no_mac = [](int /*ifindex*/, IpAddress /*neighbour*/) { return std::nullopt; };
  if (is_new && routes_.ok()) entry->second = routes_->Find(key, no_mac).ifindex;
  return entry->second;
}

UnderlayRole::Gateway Underlay::Classify(int ifindex, const std::vector<TunnelSpec>& tunnels) {
  using Gateway = UnderlayRole::Gateway;
  bool left_open = false;
  for (const TunnelSpec& tunnel : tunnels) {
    if (host_devices_.at(ifindex).addresses.contains(tunnel.FixedLocal())) return Gateway::kNo;
    if (tunnel.remote && DeviceTowards(tunnel) == ifindex) return Gateway::kNo;
    left_open |= !tunnel.remote && tunnel.FixedLocal().IsUnspecified();
  }
  if (!left_open) return Gateway::kYes;
  return host_devices_.size() == 1 ? Gateway::kNo : Gateway::kIfInOverlay;
}

UnderlayRole Underlay::RoleOf(const PortState& port) const {
  UnderlayRole role = {.is_virtual = IsVirtual(port),
                       .has_address = host_devices_.contains(port.ifindex)};
  if (const auto found = gateways_.find(port.ifindex); found != gateways_.end()) {
    role.gateway = found->second;
  }
  return role;
}

std::string Underlay::WhyNeedsStack(const TunnelSpec& tunnel, const std::string& device) {
  const auto covers = [&](const HostRule& rule) {
    return rule.MayCover(tunnel) &&
           (rule.IsOnAnyOf(underlay_names_) || rule.IsOnAnyOf({&device, 1}));
  };
  if (const HostRule* rule = policy_.Find(covers)) return rule->reason;
  const auto rule = std::ranges::find_if(routing_rules_, covers);
  return rule != routing_rules_.end() ? rule->reason : "";
}

std::string Underlay::WhyNeedsStackToReceive(const TunnelSpec& tunnel) {
  if (const IpAddress local = tunnel.FixedLocal();
      !local.IsUnspecified() && !addresses_.contains(local)) {
    return absl::StrCat("the host does not have its local address ", local.Text());
  }
  for (const PortId id : addressed_) {
    const PortState& port = states_.at(id);
    if (std::string why = CanSkipStack(port) ? WhyMayRefuse(port, tunnel) : ""; !why.empty())
      return why;
  }
  return "";
}

// As fib_validate_source decides, if that is the same for all of the packets.
std::string Underlay::WhyMayRefuse(const PortState& port, const TunnelSpec& tunnel) {
  if (!MayRunOver(tunnel, AF_INET)) return "";
  if (!rp_filters_.ok()) return absl::StrCat("the daemon ", rp_filters_.status().message());
  const auto filter = rp_filters_->find(port.ifindex);
  if (filter == rp_filters_->end()) return "";
  const int back = tunnel.remote ? DeviceTowards(tunnel) : 0;
  const bool loose = filter->second == Routes::ReversePath::kLoose;
  if (back == port.ifindex || (back != 0 && loose)) return "";
  return absl::StrCat("the host's reverse-path filter on ", port.name, " may refuse its packets");
}

}  // namespace flowtier
