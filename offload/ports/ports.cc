#include "offload/ports/ports.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "datapath/base/status_macros.h"
#include "offload/bpf/hooks.h"
#include "spdlog/spdlog.h"

namespace flowtier {

Ports::Ports(Links links, LinkMonitor monitor, Ethtool ethtool, DeviceJournal journal,
             const std::string& instance, uint64_t store, BpfMaps& maps, BpfPrograms& programs,
             Workers& workers, FlowerGates gates, FairMutex& lock)
    : links_(std::move(links)),
      lock_(lock, links_),
      monitor_(std::move(monitor)),
      ethtool_(std::move(ethtool)),
      journal_(std::move(journal)),
      gates_(std::move(gates)),
      table_(maps),
      inspector_(links_, ethtool_),
      context_{links_, ethtool_, journal_,   maps,   programs,
               table_, workers,  inspector_, gates_, lock_},
      punt_(context_, instance),
      internal_(links_, instance, store),
      bonds_(links_, instance),
      tunnels_(context_, instance, states_),
      captures_(context_, states_) {}

absl::StatusOr<std::unique_ptr<Ports>> Ports::Open(const std::filesystem::path& state_directory,
                                                   uint64_t store, BpfMaps& maps,
                                                   BpfPrograms& programs, Workers& workers,
                                                   FlowerGates gates, FairMutex& lock) {
  ASSIGN_OR_RETURN(Links links, Links::Open());
  ASSIGN_OR_RETURN(LinkMonitor monitor, LinkMonitor::Open());
  ASSIGN_OR_RETURN(Ethtool ethtool, Ethtool::Open());
  ASSIGN_OR_RETURN(DeviceJournal journal, DeviceJournal::Open(state_directory / "devices"));
  std::unique_ptr<Ports> ports(new Ports(std::move(links), std::move(monitor), std::move(ethtool),
                                         std::move(journal), state_directory, store, maps, programs,
                                         workers, std::move(gates), lock));
  return ports;
}

// A device whose record is lost is known by its program. What it was like before is not.
std::vector<DeviceChanges> Ports::FindHeld(absl::Span<const Stored> stored,
                                           absl::Span<const uint32_t> own_maps) {
  std::vector<DeviceChanges> held = journal_.ReadAll();
  absl::flat_hash_set<std::string> recorded;
  for (const DeviceChanges& changes : held) recorded.insert(changes.port);
  for (const auto& [id, device, options] : stored) {
    if (!devices_.contains(id) || recorded.contains(device)) continue;
    const absl::StatusOr<Link> link =
        options.kind == PortKind::kInternal ? internal_.Ensure(device) : links_.Get(device);
    if (!link.ok() || !UsesAnyMap(FindSwitchProgram(link->ifindex).Get(), own_maps)) continue;
    spdlog::warn("device {} has lost its record, and will keep its settings when it is given back",
                 device);
    held.push_back({.ifindex = link->ifindex, .port = device});
  }
  return held;
}

absl::Status Ports::Recover(absl::Span<const Stored> stored, absl::Span<const uint32_t> own_maps) {
  const MutexLock lock(lock_);
  for (const auto& [id, device, options] : stored) {
    Enlist(id, device, options);
    if (devices_.contains(id)) devices_.at(id).Release();
  }
  if (stored.empty()) {
    punt_.Remove();
  } else {
    RETURN_IF_ERROR(punt_.Create());
  }

  const std::vector<DeviceChanges> held = FindHeld(stored, own_maps);
  std::vector<absl::StatusOr<Link>> links;
  for (const DeviceChanges& changes : held) links.push_back(links_.Get(changes.ifindex));
  // Which ports can take XDP frames must be known before flows are placed.
  inspector_.SetXdpInUse(std::ranges::any_of(
      links, [](const auto& link) { return link.ok() && IsSwitchProgram(link->xdp_program); }));
  inspector_.SetZeroCopyInUse(AnyZeroCopy());
  for (size_t i = 0; i < held.size(); ++i) {
    const auto port = std::ranges::find(stored, held[i].port, &Stored::device);
    if (!links[i].ok() || port == stored.end() || !devices_.contains(port->id) ||
        states_.at(port->id).ifindex != 0) {
      RestoreDevice(context_, held[i], /*maybe_zero_copy=*/true);
      if (port != stored.end()) continue;
      internal_.Remove(held[i].port);
      bonds_.Remove(held[i].port);
    } else if (const absl::Status status = devices_.at(port->id).Inherit(*links[i], held[i]);
               !status.ok()) {
      spdlog::warn("device {}: {}", links[i]->name, std::string(status.message()));
    }
  }
  for (const auto& [id, device, options] : stored) {
    if (options.kind == PortKind::kTunnel) tunnels_.Recover(id, options.tunnel);
  }
  tunnels_.Refresh();
  WatchSendsIfNeeded();
  return absl::OkStatus();
}

std::vector<PortId> Ports::TakeOver() {
  const MutexLock lock(lock_);
  const PortStates before = states_;
  tunnels_.TakeOver();
  for (auto& [id, device] : devices_) {
    if (states_.at(id).ifindex == 0) continue;
    if (const absl::Status status = device.TakeOver(); !status.ok()) {
      spdlog::warn("device {} must be taken afresh: {}", states_.at(id).name,
                   std::string(status.message()));
      device.Release();
    }
  }
  Refresh([&](PortId id, const Device& /*device*/) { return states_.at(id).ifindex == 0; });
  std::vector<PortId> changed;
  for (const auto& [id, state] : states_) {
    if (state != before.at(id)) changed.push_back(id);
  }
  return changed;
}

void Ports::StopServing() {
  const MutexLock lock(lock_);
  for (auto& [id, device] : devices_) device.CloseQueues();
  table_.ClearPuntSockets();
  context_.workers.RemoveQueues(kPuntPort);
  punt_.CountDrops();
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
  if (InternalDevices::IsSwitchEnd(name))
    return absl::InvalidArgumentError("it is the switch's end of an internal port");
  if (Tunnels::IsDevice(name)) return absl::InvalidArgumentError("it is a switch's tunnel device");
  if (link->mtu > FT_MAX_MTU) {
    return absl::FailedPreconditionError(
        absl::StrCat("its MTU is ", link->mtu, ", and the largest is ", FT_MAX_MTU,
                     "; run `ip link set ", name, " mtu ", FT_MAX_MTU, "`"));
  }
  return link;
}

absl::StatusOr<std::string> Ports::Check(const std::string& device, const PortOptions& options,
                                         std::optional<Inspector::AddressUses>& uses) {
  return lock_.Ask([&]() -> absl::StatusOr<std::string> {
    if (options.kind == PortKind::kInternal) RETURN_IF_ERROR(internal_.Check(device));
    if (options.kind != PortKind::kDevice) return "";
    if (!options.bond) return CheckDevice(device, options.if_absent, uses);
    RETURN_IF_ERROR(bonds_.Check(device));
    const int bond = links_.Get(device).value_or(Link{.ifindex = -1}).ifindex;
    std::string first_use;
    for (const std::string& member : options.bond->members) {
      if (links_.Get(member).value_or(Link()).master == bond) continue;
      const absl::StatusOr<std::string> use = CheckDevice(member, options.if_absent, uses);
      RETURN_IF_ERROR(WithContext(use.status(), "member " + member));
      if (first_use.empty() && !use->empty())
        first_use = absl::StrCat("member ", member, ": ", *use);
    }
    return first_use;
  });
}

absl::StatusOr<std::string> Ports::CheckDevice(const std::string& name, IfAbsent if_absent,
                                               std::optional<Inspector::AddressUses>& uses) {
  const absl::StatusOr<Link> link = FindDevice(name);
  if (absl::IsNotFound(link.status()) && if_absent == IfAbsent::kWait) return "";
  RETURN_IF_ERROR(link.status());
  if (const Link master = link->master != 0 ? links_.Get(link->master).value_or(Link()) : Link();
      bonds_.IsOwn(master)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "it is a member of ", master.name, "; take it out of that first, in a write of its own"));
  }
  if (!uses) {
    ASSIGN_OR_RETURN(uses, inspector_.FindAddressUses());
  }
  return inspector_.HostsUse(*link, *uses);
}

absl::StatusOr<std::vector<std::string>> Ports::Forecast(PortId id, const std::string& device,
                                                         const PortOptions& options) {
  using Forecasts = std::vector<std::string>;
  if (options.kind != PortKind::kDevice) return Forecasts();
  return lock_.Ask([&]() -> absl::StatusOr<Forecasts> {
    const auto port = devices_.find(id);
    const bool exists = port != devices_.end();
    if (exists && !AsksAnew(port->second.Options(), options)) return Forecasts();
    const absl::StatusOr<Link> link =
        exists ? links_.Get(states_.at(id).ifindex) : links_.Get(device);
    if (!link.ok()) return Forecasts();  // The options apply when it is back.
    DevicePlan plan = PlanDevice(inspector_.Facts(*link, options), options);
    if (!plan.refusal.empty()) return absl::FailedPreconditionError(plan.refusal);
    return std::move(plan.forecasts);
  });
}

void Ports::Enlist(PortId id, const std::string& name, const PortOptions& options) {
  PortState& state = states_[id] = {.name = name};
  if (options.kind == PortKind::kPatch) {
    state.no_xdp_egress = state.no_tc = "it is a patch port";
  } else if (options.kind != PortKind::kTunnel) {
    devices_.try_emplace(id, context_, id, options, state);
  }
}

absl::Status Ports::Add(PortId id, const std::string& device, const PortOptions& options,
                        bool force) {
  const MutexLock lock(lock_);
  RETURN_IF_ERROR(punt_.Create());
  Enlist(id, device, options);
  if (options.kind == PortKind::kPatch) return absl::OkStatus();
  absl::Status status =
      options.kind == PortKind::kTunnel ? tunnels_.Set(id, options.tunnel) : TakeOrWait(id, force);
  if (status.ok() && devices_.contains(id)) status = devices_.at(id).Refusal();
  if (!status.ok()) Release(id);
  WatchSendsIfNeeded();
  return status;
}

absl::Status Ports::Change(PortId id, const PortOptions& options) {
  const MutexLock lock(lock_);
  if (tunnels_.Has(id)) return tunnels_.Set(id, options.tunnel);
  const PortOptions before = devices_.at(id).Options();
  if (before.bond != options.bond) RETURN_IF_ERROR(ChangeBond(id, options));
  if (before.mac != options.mac || before.mtu != options.mtu)
    RETURN_IF_ERROR(Configure(states_.at(id).ifindex, options));
  absl::Status status = devices_.at(id).Change(options);
  WatchSendsIfNeeded();
  return status;
}

void Ports::Remove(PortId id) {
  const MutexLock lock(lock_);
  Release(id);
}

void Ports::Release(PortId id) {
  captures_.End(id);
  if (tunnels_.Has(id)) tunnels_.Remove(id);
  if (auto device = devices_.extract(id)) {
    device.mapped().Release();
    if (device.mapped().IsInternal())
      lock_.SlowCall([&] { internal_.Remove(states_.at(id).name); });
    if (device.mapped().Options().bond) lock_.SlowCall([&] { bonds_.Remove(states_.at(id).name); });
  }
  refused_.erase(id);
  states_.erase(id);
  WatchSendsIfNeeded();
}

void Ports::SettleTunnels() {
  const MutexLock lock(lock_);
  tunnels_.Settle();
  for (const auto& [id, device] : devices_) tunnels_.LookForFilters(id);
}

void Ports::RemovePuntDevice() {
  const MutexLock lock(lock_);
  punt_.Remove();
}

void Ports::CountPuntDrops() {
  lock_.Ask([&] { punt_.CountDrops(); });
}

bool Ports::SetSampling(PortId id, uint32_t one_in) {
  table_.SetSampling(id, one_in);
  return std::exchange(states_.at(id).sampled, one_in != 0) != (one_in != 0);
}

bool Ports::AnyXdpHook() const {
  return std::ranges::any_of(
      states_, [](const auto& port) { return port.second.HookInForce() == Hook::kXdp; });
}

bool Ports::AnyZeroCopy() const {
  return std::ranges::any_of(devices_,
                             [](const auto& port) { return port.second.Options().zero_copy; });
}

void Ports::WatchSendsIfNeeded() {
  const bool needed = AnyXdpHook() && std::ranges::any_of(states_, [](const auto& port) {
                        const PortState& state = port.second;
                        return state.no_xdp_egress.empty() && !state.counts_drops && !state.tunnel;
                      });
  if (const absl::Status status = context_.programs.WatchSends(needed); !status.ok()) {
    spdlog::warn("some failed XDP sends will not be counted: {}", std::string(status.message()));
  }
}

absl::Status Ports::Take(PortId id, bool force) {
  const std::string& name = states_.at(id).name;
  const PortOptions& options = devices_.at(id).Options();
  ASSIGN_OR_RETURN(Link link, options.bond                   ? bonds_.Ensure(name, *options.bond)
                              : devices_.at(id).IsInternal() ? internal_.Ensure(name)
                                                             : FindDevice(name));
  for (const auto& [other, state] : states_) {
    if (state.ifindex != link.ifindex) continue;
    return absl::AlreadyExistsError(
        absl::StrCat("it is already port ", state.name, ", and was renamed"));
  }
  if (options.mac || options.mtu != 0) {
    RETURN_IF_ERROR(Configure(link.ifindex, options));
    ASSIGN_OR_RETURN(link, links_.Get(link.ifindex));
  }
  // Members come last, so that none of their frames reaches the host's stack.
  RETURN_IF_ERROR(devices_.at(id).Take(link, force));
  return SetMembers(id, link.ifindex);
}

absl::Status Ports::TakeOrWait(PortId id, bool force) {
  const absl::Status status = Take(id, force);
  if (!absl::IsNotFound(status) || devices_.at(id).Options().if_absent != IfAbsent::kWait)
    return status;
  devices_.at(id).Release();
  states_.at(id).warnings = {std::string(status.message())};
  return absl::OkStatus();
}

// A bond that has members cannot change its mode, so it is made afresh.
absl::Status Ports::ChangeBond(PortId id, const PortOptions& options) {
  Device& device = devices_.at(id);
  const BondSpec before = *device.Options().bond;
  const bool afresh =
      before.lacp != options.bond->lacp || before.fast_lacp != options.bond->fast_lacp;
  if (afresh) {
    captures_.End(id);
    device.Release();
    lock_.SlowCall([&] { bonds_.Remove(states_.at(id).name); });
  }
  RETURN_IF_ERROR(device.Change(options));
  return states_.at(id).ifindex == 0 ? Take(id, false) : SetMembers(id, states_.at(id).ifindex);
}

absl::Status Ports::SetMembers(PortId id, int bond) {
  const std::optional<BondSpec>& spec = devices_.at(id).Options().bond;
  if (!spec) return absl::OkStatus();
  std::vector<MemberState> members;
  absl::Status status = lock_.SlowCall([&] { return bonds_.SetMembers(bond, *spec, members); });
  states_.at(id).members = std::move(members);
  return status;
}

// An internal port's other end is the user's to look after once it is in another namespace.
absl::Status Ports::Configure(int ifindex, const PortOptions& options) {
  if (ifindex == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Link link, links_.Get(ifindex));
  const bool has_other_end = options.kind == PortKind::kInternal && !link.peer_namespace;
  if (has_other_end && options.mac) RETURN_IF_ERROR(links_.SetMac(link.peer, *options.mac));
  if (options.mtu == 0 || options.mtu == link.mtu) return absl::OkStatus();
  return lock_.SlowCall([&] {
    if (has_other_end) RETURN_IF_ERROR(links_.SetMtu(link.peer, options.mtu));
    return links_.SetMtu(ifindex, options.mtu);
  });
}

std::vector<PortId> Ports::FollowEvents() {
  const MutexLock lock(lock_);
  const LinkMonitor::Changes events = monitor_.Read();
  if (events.some_lost || punt_.Concerns(events)) punt_.Repair();
  // The first port with the XDP hook makes it matter which of the others can take its frames.
  // So does the first with zero-copy.
  bool all = events.some_lost;
  all |= inspector_.SetXdpInUse(AnyXdpHook());
  all |= inspector_.SetZeroCopyInUse(AnyZeroCopy());
  // A failed attempt to take a device itself causes events, so only a patrol makes another.
  std::vector<PortId> changed = Refresh([&](PortId id, const Device& device) {
    if (states_.at(id).ifindex != 0) return all || device.Concerns(events);
    return device.Options().if_absent != IfAbsent::kRefuse && !refused_.contains(id) &&
           events.names.contains(states_.at(id).name);
  });
  for (const LinkMonitor::Departure& departure : events.departures) {
    for (auto& [id, device] : devices_) device.Follow(departure);
  }
  return changed;
}

std::vector<PortId> Ports::Patrol() {
  const MutexLock lock(lock_);
  int left = 4;
  const PortId after = std::exchange(patrolled_, PortId{});
  return Refresh([&](PortId id, const Device& /*device*/) {
    if (id <= after || left == 0) return false;
    if (--left == 0) patrolled_ = id;
    return true;
  });
}

std::vector<PortId> Ports::Refresh(absl::FunctionRef<bool(PortId, const Device&)> wanted) {
  std::vector<PortId> changed;
  for (auto& [id, device] : devices_) {
    if (!wanted(id, device)) continue;
    PortState& state = states_.at(id);
    const PortState before = state;
    bool was_seen_changing = false;  // Flows may have been placed by its state on the way.
    if (state.ifindex != 0) {
      if (device.IsInternal()) internal_.FollowMtu(state.name);
      const uint64_t slow_calls = lock_.SlowCalls();
      device.Refresh();
      was_seen_changing = lock_.SlowCalls() != slow_calls;
      captures_.Check(id);
      if (state.ifindex != 0) {
        tunnels_.LookForFilters(id);
        if (const absl::Status status = SetMembers(id, state.ifindex); !status.ok())
          state.warnings.emplace_back(status.message());
      }
    } else {
      const absl::Status status = Take(id, false);
      if (!status.ok()) state.warnings = {std::string(status.message())};
      status.ok() || absl::IsNotFound(status) ? void(refused_.erase(id))
                                              : void(refused_.insert(id));
    }
    if (state != before || was_seen_changing) changed.push_back(id);
  }
  if (!changed.empty()) WatchSendsIfNeeded();
  std::ranges::copy(tunnels_.Refresh(), std::back_inserter(changed));
  return changed;
}

}  // namespace flowtier
