#include "offload/ports/ports.h"

#include <linux/if.h>

#include "datapath/status_macros.h"
#include "offload/bpf/hooks.h"
#include "spdlog/spdlog.h"

namespace flowtier {
namespace {

// These keep frames from a switch, or merge them beyond repair.
const Features& HarmfulFeatures() {
  static const auto* const kFeatures =
      new Features{"rx-vlan-filter", "rx-vlan-stag-filter", "rx-lro"};
  return *kFeatures;
}

// These hide tags from XDP.
bool StripsVlans(const std::string& feature) {
  return feature == "rx-vlan-hw-parse" || feature == "rx-vlan-stag-hw-parse";
}

void LogIfError(const std::string& device, const absl::Status& status) {
  if (!status.ok()) spdlog::warn("device {}: {}", device, std::string(status.message()));
}

}  // namespace

Ports::Ports(Links links, LinkMonitor monitor, Ethtool ethtool, DeviceJournal journal,
             const std::string& instance, BpfPrograms& programs, Workers& workers)
    : links_(std::move(links)),
      monitor_(std::move(monitor)),
      ethtool_(std::move(ethtool)),
      journal_(std::move(journal)),
      programs_(programs),
      workers_(workers),
      table_(programs),
      inspector_(links_, ethtool_),
      punt_({links_, ethtool_, programs, table_, workers}, instance) {}

absl::StatusOr<std::unique_ptr<Ports>> Ports::Open(const std::filesystem::path& state_directory,
                                                   BpfPrograms& programs, Workers& workers) {
  ASSIGN_OR_RETURN(Links links, Links::Open());
  ASSIGN_OR_RETURN(LinkMonitor monitor, LinkMonitor::Open());
  ASSIGN_OR_RETURN(Ethtool ethtool, Ethtool::Open());
  ASSIGN_OR_RETURN(DeviceJournal journal, DeviceJournal::Open(state_directory / "devices"));
  std::unique_ptr<Ports> ports(new Ports(std::move(links), std::move(monitor), std::move(ethtool),
                                         std::move(journal), state_directory, programs, workers));
  for (const DeviceChanges& changes : ports->journal_.ReadAll()) ports->Restore(changes);
  ports->punt_.RemoveLeftover();
  return ports;
}

absl::StatusOr<Link> Ports::FindDevice(const std::string& name) {
  absl::StatusOr<Link> link = links_.Get(name);
  // The kernel also finds a device by its alternative names, which would let it be a port twice.
  if (link.ok() && link->name != name) {
    return absl::InvalidArgumentError(
        absl::StrCat("that is another name for ", link->name, "; use that"));
  }
  if (absl::IsNotFound(link.status())) {
    return absl::NotFoundError("there is no such device in the daemon's network namespace");
  }
  if (!link.ok()) return link;
  if (!link->ethernet) return absl::InvalidArgumentError("it is not an Ethernet device");
  if (punt_.IsEnd(name)) return absl::InvalidArgumentError("it is the daemon's own punt device");
  if (link->mtu > FT_MAX_MTU) {
    return absl::FailedPreconditionError(
        absl::StrCat("its MTU is ", link->mtu, ", and the largest is ", FT_MAX_MTU,
                     "; run `ip link set ", name, " mtu ", FT_MAX_MTU, "`"));
  }
  return link;
}

absl::StatusOr<std::vector<std::string>> Ports::Check(const std::string& device) {
  ASSIGN_OR_RETURN(const Link link, FindDevice(device));
  return links_.Addresses(link.ifindex);
}

absl::Status Ports::Add(PortId id, const std::string& device, PortOptions options, bool force) {
  RETURN_IF_ERROR(punt_.Create());
  devices_[id] = {.options = options};
  states_[id] = {.name = device};
  absl::Status status = Take(id, force);
  if (!status.ok()) Remove(id);
  return status;
}

absl::Status Ports::Change(PortId id, PortOptions options) {
  const PortOptions before = std::exchange(devices_.at(id).options, options);
  const PortState& state = states_.at(id);
  if (state.ifindex == 0) return absl::OkStatus();
  if (options.hook == before.hook || options.hook == state.HookInForce()) return Update(id);

  Release(id);
  absl::Status status = Take(id, false);
  if (!status.ok()) {
    devices_.at(id).options = before;
    LogIfError(state.name, Take(id, false));
  }
  return status;
}

void Ports::Remove(PortId id) {
  Release(id);
  devices_.erase(id);
  states_.erase(id);
}

absl::Status Ports::Take(PortId id, bool force) {
  ASSIGN_OR_RETURN(const Link link, FindDevice(states_.at(id).name));
  for (const auto& [other, state] : states_) {
    if (state.ifindex != link.ifindex) continue;
    return absl::AlreadyExistsError(
        absl::StrCat("it is already port ", state.name, ", and was renamed"));
  }
  if (FindSwitchProgram(link.ifindex)) {
    if (!force) {
      return absl::FailedPreconditionError(
          "it is a port of another flowtierd, or of one whose state directory is gone; --force "
          "takes it over");
    }
    DetachSwitchPrograms(link.ifindex);
  }
  absl::Status status = Attach(id, link);
  if (!status.ok()) Release(id);
  return status;
}

// The programs ignore the device until Update puts it in their table.
absl::Status Ports::Attach(PortId id, const Link& link) {
  Device& device = devices_.at(id);
  PortState& state = states_.at(id);
  device.changes = {.ifindex = link.ifindex,
                    .flags_set = (IFF_UP | IFF_PROMISC) & ~link.flags,
                    .qdisc_added = !links_.HasIngressQdisc(link.ifindex)};
  RETURN_IF_ERROR(journal_.Write(device.changes));
  RETURN_IF_ERROR(AttachTc(link.ifindex, programs_.TcFd()));

  if (device.options.hook == Hook::kXdp) {
    absl::Status attached = AttachXdp(link.ifindex, programs_.XdpFd(), false);
    const bool generic = absl::IsUnimplemented(attached);
    if (generic) attached = AttachXdp(link.ifindex, programs_.XdpFd(), true);
    RETURN_IF_ERROR(attached);
    state.mode = generic ? PortMode::kGeneric : PortMode::kDriver;
  } else if (device.options.hook == Hook::kAuto && link.kind.empty()) {
    const std::optional<XdpFeatures> xdp = links_.GetXdpFeatures(link.ifindex);
    if ((!xdp || xdp->redirect) && AttachXdp(link.ifindex, programs_.XdpFd(), false).ok()) {
      state.mode = PortMode::kDriver;
    }
  }
  const bool xdp = state.HookInForce() == Hook::kXdp;
  xdp_ports_ += xdp;
  RETURN_IF_ERROR(Prepare(link, xdp, device.changes));
  return Update(id);
}

absl::Status Ports::Prepare(const Link& link, bool xdp, DeviceChanges& changes) {
  ASSIGN_OR_RETURN(changes.features_cleared, ethtool_.ActiveFeatures(link.name));
  std::erase_if(changes.features_cleared, [&](const std::string& feature) {
    return !HarmfulFeatures().contains(feature) && !(xdp && StripsVlans(feature));
  });
  RETURN_IF_ERROR(journal_.Write(changes));
  RETURN_IF_ERROR(ethtool_.SetFeatures(link.name, changes.features_cleared, false));
  return links_.SetFlags(link.ifindex, changes.flags_set, true);
}

absl::Status Ports::Update(PortId id) {
  Device& device = devices_.at(id);
  PortState& state = states_.at(id);
  ASSIGN_OR_RETURN(const Link link, links_.Get(device.changes.ifindex));
  device.peer = link.peer;
  const uint32_t queues_before = state.queues;
  inspector_.Inspect(link, xdp_ports_ > 0, state);
  if (state.HookInForce() == Hook::kXdp && state.queues != queues_before) {
    RETURN_IF_ERROR(ServeQueues(id));
  }
  return table_.Set(id, state, device.options.fail_to_host);
}

// Until a queue has a socket, its misses reach the workers by way of tc and the punt device.
absl::Status Ports::ServeQueues(PortId id) {
  PortState& state = states_.at(id);
  RETURN_IF_ERROR(table_.SetSockets(id, {}));
  workers_.RemoveQueues(id);
  const std::optional<XdpFeatures> xdp = links_.GetXdpFeatures(state.ifindex);
  bool zero_copy = state.mode != PortMode::kGeneric && (!xdp || xdp->zero_copy);
  std::vector<int> sockets;
  for (uint32_t queue = 0; queue < state.queues; ++queue) {
    const auto socket = workers_.AddQueue(id, state.ifindex, queue, zero_copy);
    // A device that does not say how many queues it uses may have fewer than its maximum.
    if (queue > 0 && absl::IsInvalidArgument(socket.status())) break;
    RETURN_IF_ERROR(socket.status());
    sockets.push_back(socket->fd);
    zero_copy = socket->zero_copy;
  }
  if (state.mode != PortMode::kGeneric)
    state.mode = zero_copy ? PortMode::kZeroCopy : PortMode::kDriver;
  return table_.SetSockets(id, sockets);
}

void Ports::Release(PortId id) {
  PortState& state = states_.at(id);
  table_.Remove(id);
  if (state.HookInForce() == Hook::kXdp) {
    --xdp_ports_;
    workers_.RemoveQueues(id);
  }
  const DeviceChanges changes = std::exchange(devices_.at(id).changes, {});
  if (changes.ifindex != 0) Restore(changes);
  state = {.name = state.name, .no_xdp_egress = "its device is gone"};
}

void Ports::Restore(const DeviceChanges& changes) {
  if (const absl::StatusOr<Link> link = links_.Get(changes.ifindex); link.ok()) {
    DetachSwitchPrograms(link->ifindex);
    if (changes.qdisc_added) LogIfError(link->name, links_.RemoveUnusedIngressQdisc(link->ifindex));
    LogIfError(link->name, ethtool_.SetFeatures(link->name, changes.features_cleared, true));
    LogIfError(link->name, links_.SetFlags(link->ifindex, changes.flags_set, false));
  }
  journal_.Erase(changes.ifindex);
}

std::vector<PortId> Ports::Refresh(bool all) {
  const LinkMonitor::Changes events = monitor_.Read();
  std::vector<PortId> changed;
  for (auto& [id, state] : states_) {
    const Device& device = devices_.at(id);
    const bool concerned = all || events.some_lost || events.ifindexes.contains(state.ifindex) ||
                           events.ifindexes.contains(device.peer);
    if (!concerned) continue;
    const PortState before = state;
    if (state.ifindex != 0) {
      const absl::Status status = Update(id);
      if (absl::IsNotFound(status)) {
        spdlog::warn("device {} is gone; its port waits for it", state.name);
        Release(id);
      } else {
        LogIfError(state.name, status);
      }
    }
    // A failed attempt causes events itself, so only the periodic look makes one.
    if (state.ifindex == 0 && all) {
      const absl::Status status = Take(id, false);
      if (!status.ok()) state.warnings = {std::string(status.message())};
    }
    if (state != before) changed.push_back(id);
  }
  return changed;
}

}  // namespace flowtier
