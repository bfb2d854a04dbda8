#include "offload/ports/device.h"

#include <linux/if.h>

#include "absl/cleanup/cleanup.h"
#include "datapath/status_macros.h"
#include "offload/bpf/hooks.h"
#include "spdlog/spdlog.h"

namespace flowtier {
namespace {

// These keep frames from a switch, or merge them beyond repair.
bool HarmsSwitching(const std::string& feature) {
  return feature == "rx-vlan-filter" || feature == "rx-vlan-stag-filter" || feature == "rx-lro";
}

// These hide tags from XDP.
bool StripsVlans(const std::string& feature) {
  return feature == "rx-vlan-hw-parse" || feature == "rx-vlan-stag-hw-parse";
}

void LogIfError(const std::string& device, const absl::Status& status) {
  if (!status.ok()) spdlog::warn("device {}: {}", device, std::string(status.message()));
}

}  // namespace

absl::Status Device::Take(const Link& link, bool force) {
  // This daemon's own programs are there if the device has been away in another namespace.
  const uint32_t present = ProgramId(FindSwitchProgram(link.ifindex).Get());
  if (present != 0 && present != ProgramId(context_.programs.TcFd()) && !force) {
    return absl::FailedPreconditionError(
        "it is a port of another flowtierd, or of one whose state directory is gone; --force "
        "takes it over");
  }
  if (present != 0) context_.gates.Remove(link.ifindex);
  DetachSwitchPrograms(link.ifindex);
  absl::Status status = Attach(link);
  if (!status.ok()) Release();
  return status;
}

// The programs ignore the device until Update puts it in their table.
absl::Status Device::Attach(const Link& link) {
  departed_.reset();
  tx_dropped_ = link.tx_dropped;
  changes_ = {.ifindex = link.ifindex,
              .port = state_.name,
              .flags_set = (IFF_UP | IFF_PROMISC) & ~link.flags,
              .qdisc_added = !context_.links.HasIngressQdisc(link.ifindex)};
  RETURN_IF_ERROR(context_.journal.Write(changes_));
  RETURN_IF_ERROR(AttachTc(link.ifindex, context_.programs.TcFd()));
  RETURN_IF_ERROR(context_.links.SetFlags(link.ifindex, changes_.flags_set, true));
  return SetHook(link);
}

absl::Status Device::Inherit(const Link& link, DeviceChanges changes) {
  changes_ = std::move(changes);
  tx_dropped_ = link.tx_dropped;
  if (IsSwitchProgram(link.xdp_program)) {
    state_.mode = link.has_native_xdp ? PortMode::kDriver : PortMode::kGeneric;
  }
  return Update(link);
}

absl::Status Device::TakeOver() {
  const int ifindex = changes_.ifindex;
  const bool has_xdp = state_.HookInForce() == Hook::kXdp;
  RETURN_IF_ERROR(ReplaceTc(ifindex, context_.programs.TcFd()));
  if (has_xdp) {
    RETURN_IF_ERROR(
        ReplaceXdp(ifindex, context_.programs.XdpFd(), state_.mode == PortMode::kGeneric));
  }
  LogIfError(state_.name, context_.gates.TakeOver(ifindex));

  // The last daemon may have died while setting it up, or in a change that was never confirmed.
  if (changes_.hook == static_cast<int>(options_.hook)) return absl::OkStatus();
  RETURN_IF_ERROR(context_.links.SetFlags(ifindex, changes_.flags_set, true));
  ASSIGN_OR_RETURN(const Link link, context_.links.Get(ifindex));
  return SetHook(link);
}

absl::Status Device::NoteHook(bool done) {
  changes_.hook = done ? static_cast<int>(options_.hook) : -1;
  return context_.journal.Write(changes_);
}

absl::Status Device::Change(PortOptions options) {
  const PortOptions before = std::exchange(options_, options);
  const absl::StatusOr<Link> link = context_.links.Get(changes_.ifindex);
  if (!link.ok()) return absl::OkStatus();  // They apply when the device is back.
  const bool same_hook = options.hook == before.hook || options.hook == state_.HookInForce();
  absl::Status status = same_hook ? Update(*link) : SetHook(*link);
  if (same_hook) status.Update(NoteHook(true));
  if (!status.ok()) {
    options_ = before;
    LogIfError(state_.name, SetHook(*link));
  }
  return status;
}

// Meanwhile the tc program switches every frame, so none slips past the rules.
absl::Status Device::SetHook(const Link& link) {
  // On a full disk the old note stays, and the hook must be put back all the same.
  absl::Status status = NoteHook(false);
  context_.table.SetFlag(id_, FT_PORT_HOOK_CHANGING, true);
  const absl::Cleanup done = [&] { context_.table.SetFlag(id_, FT_PORT_HOOK_CHANGING, false); };
  DetachXdp(link.ifindex);
  CloseQueues();
  state_.mode = PortMode::kPunt;
  status.Update(AttachXdpIfWanted(link));
  status.Update(ClearFeatures(link));
  ASSIGN_OR_RETURN(const Link now, context_.links.Get(link.ifindex));
  status.Update(Update(now));
  return status.ok() ? NoteHook(true) : status;
}

absl::Status Device::AttachXdpIfWanted(const Link& link) {
  const int program = context_.programs.XdpFd();
  if (options_.hook == Hook::kXdp) {
    absl::Status attached = AttachXdp(link.ifindex, program, false);
    const bool generic = absl::IsUnimplemented(attached);
    if (generic) attached = AttachXdp(link.ifindex, program, true);
    if (attached.ok()) state_.mode = generic ? PortMode::kGeneric : PortMode::kDriver;
    return attached;
  }
  if (options_.hook == Hook::kAuto && link.kind.empty()) {
    const std::optional<XdpFeatures> xdp = context_.links.GetXdpFeatures(link.ifindex);
    if ((!xdp || xdp->redirect) && AttachXdp(link.ifindex, program, false).ok()) {
      state_.mode = PortMode::kDriver;
    }
  }
  return absl::OkStatus();
}

absl::Status Device::ClearFeatures(const Link& link) {
  if (state_.HookInForce() == Hook::kTc) {
    Features for_xdp = changes_.features_cleared;
    std::erase_if(for_xdp, HarmsSwitching);
    RETURN_IF_ERROR(context_.ethtool.SetFeatures(link.name, for_xdp, true));
  }
  ASSIGN_OR_RETURN(Features features, context_.ethtool.ActiveFeatures(link.name));
  std::erase_if(features, [&](const std::string& feature) {
    return !HarmsSwitching(feature) &&
           !(state_.HookInForce() == Hook::kXdp && StripsVlans(feature));
  });
  changes_.features_cleared.insert(features.begin(), features.end());
  RETURN_IF_ERROR(context_.journal.Write(changes_));
  return context_.ethtool.SetFeatures(link.name, features, false);
}

void Device::Refresh() {
  const absl::StatusOr<Link> link = context_.links.Get(changes_.ifindex);
  if (absl::IsNotFound(link.status())) {
    spdlog::warn("device {} is gone; its port waits for it", state_.name);
    departed_ = {changes_, mac_};
    return Release();
  }
  LogIfError(state_.name, link.ok() ? Repair(*link) : link.status());
}

void Device::Follow(const LinkMonitor::Departure& departure) {
  if (!departed_ || departed_->changes.ifindex != departure.ifindex) return;
  const Descriptor where = NamespaceFinder(context_.links).Open(departure.to);
  LogIfError(state_.name,
             where
                 ? RestoreAbroad(*departed_, where.Get(), departure.new_ifindex, context_.programs)
                 : absl::NotFoundError("it has gone to a namespace that cannot be found, and "
                                       "keeps the switch's programs there"));
  departed_.reset();
}

absl::Status Device::Repair(const Link& link) {
  const uint32_t tc = ProgramId(FindSwitchProgram(link.ifindex).Get());
  if (tc == 0) {
    spdlog::warn("device {} lost its tc program; attaching it again", state_.name);
    RETURN_IF_ERROR(AttachTc(link.ifindex, context_.programs.TcFd()));
  } else if (tc != ProgramId(context_.programs.TcFd())) {
    spdlog::warn("another flowtierd has taken device {} over", state_.name);
    context_.journal.Erase(std::exchange(changes_, {}).ifindex);
    Release();
    return absl::OkStatus();
  }
  if (state_.HookInForce() == Hook::kXdp &&
      link.xdp_program != ProgramId(context_.programs.XdpFd())) {
    spdlog::warn("device {} lost its XDP program; attaching it again", state_.name);
    return SetHook(link);
  }
  return Update(link);
}

absl::Status Device::Update(const Link& link) {
  mac_ = link.mac;
  peer_ = {link.peer_namespace, link.peer};
  const bool had_gates = state_.ifindex != 0 && state_.no_tc.empty();
  context_.inspector.Inspect(link, state_);
  CountDrops(link);
  EnsureGates(had_gates);
  absl::Status status;
  if (state_.HookInForce() == Hook::kXdp && state_.queues != queues_served_) status = ServeQueues();
  status.Update(context_.table.Set(id_, state_, options_.fail_to_host));
  return status;
}

// A veth's count falls when it loses queues.
void Device::CountDrops(const Link& link) {
  const uint64_t before = std::exchange(tx_dropped_, link.tx_dropped);
  if (!state_.counts_drops || link.tx_dropped <= before) return;
  context_.workers.GetLedger().Drop(DropReason::kSendFailed, link.tx_dropped - before);
}

void Device::EnsureGates(bool had_them) {
  const absl::StatusOr<bool> added =
      context_.gates.Ensure(state_.ifindex, state_.nic.unusable.empty());
  state_.no_tc = std::string(added.status().message());
  if (had_them && added.value_or(false))
    spdlog::warn("device {} lost its tc filters; adding them again", state_.name);
}

// Until a queue has a socket, its misses reach the workers by way of tc and the punt device.
absl::Status Device::ServeQueues() {
  CloseQueues();
  queues_served_ = state_.queues;
  const bool generic = state_.mode == PortMode::kGeneric;
  const std::optional<XdpFeatures> xdp = context_.links.GetXdpFeatures(state_.ifindex);
  bool zero_copy = !generic && (!xdp || xdp->zero_copy);
  std::vector<int> sockets;
  for (uint32_t queue = 0; queue < state_.queues; ++queue) {
    const auto socket =
        context_.workers.AddQueue(id_, {state_.ifindex, queue, state_.counts_drops}, zero_copy);
    // A device that does not say how many queues it uses may have fewer than its maximum.
    if (queue > 0 && absl::IsInvalidArgument(socket.status())) break;
    RETURN_IF_ERROR(socket.status());
    sockets.push_back(socket->fd);
    zero_copy = socket->zero_copy;
  }
  if (!generic) state_.mode = zero_copy ? PortMode::kZeroCopy : PortMode::kDriver;
  return context_.table.SetSockets(id_, sockets);
}

void Device::CloseQueues() {
  if (std::exchange(queues_served_, 0) == 0) return;
  context_.table.SetSockets(id_, {}).IgnoreError();
  context_.workers.RemoveQueues(id_);
}

void Device::Release() {
  context_.table.Remove(id_);
  CloseQueues();
  if (changes_.ifindex != 0) RestoreDevice(context_, std::exchange(changes_, {}));
  state_ = {
      .name = state_.name, .no_xdp_egress = "its device is gone", .no_tc = "its device is gone"};
}

void RestoreDevice(const DeviceContext& context, const DeviceChanges& changes) {
  if (const absl::StatusOr<Link> link = context.links.Get(changes.ifindex); link.ok()) {
    DetachSwitchPrograms(link->ifindex);
    context.gates.Remove(link->ifindex);
    if (changes.qdisc_added)
      LogIfError(link->name, context.links.RemoveUnusedIngressQdisc(link->ifindex));
    LogIfError(link->name, context.ethtool.SetFeatures(link->name, changes.features_cleared, true));
    LogIfError(link->name, context.links.SetFlags(link->ifindex, changes.flags_set, false));
  }
  context.journal.Erase(changes.ifindex);
}

}  // namespace flowtier
