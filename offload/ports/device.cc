#include "offload/ports/device.h"

#include <linux/if.h>

#include <functional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"
#include "offload/bpf/hooks.h"
#include "offload/netlink/qdiscs.h"
#include "offload/ports/drivers.h"
#include "spdlog/spdlog.h"

namespace flowtier {
namespace {

void LogIfError(const std::string& device, const absl::Status& status) {
  if (!status.ok()) spdlog::warn("device {}: {}", device, std::string(status.message()));
}

// The kernel releases a closed socket's queue in the background. A driver must not lose its XDP
// program before then, if the socket was a zero-copy one.
absl::Status AwaitZeroCopyRelease(const DeviceContext& context, const Link& link) {
  if (!link.has_native_xdp || !IsSwitchProgram(link.xdp_program)) return absl::OkStatus();
  const DeviceFacts facts = context.inspector.Facts(link, {});
  if (!link.kind.empty() || (facts.xdp && !facts.xdp->zero_copy)) return absl::OkStatus();
  return WithContext(Xsk::AwaitRelease(link.ifindex, facts.channels.receive),
                     "its XDP program stays, because a zero-copy socket may still be bound");
}

// Linux 6.1's virtio-net lets its MTU grow under XDP, and then refuses even to detach the program
// (virtnet_xdp_set). So the MTU goes back for a moment.
absl::Status DetachXdpAtAnyMtu(const DeviceContext& context, const Link& link) {
  absl::Status status = DetachXdp(link.ifindex);
  if (status.ok()) return status;
  const Driver* driver = FindDriver(context.ethtool.Driver(link.name));
  if (driver == nullptr || driver->xdp_mtu == 0 || link.mtu <= driver->xdp_mtu) return status;
  RETURN_IF_ERROR(context.links.SetMtu(link.ifindex, driver->xdp_mtu));
  status = DetachXdp(link.ifindex);
  status.Update(context.links.SetMtu(link.ifindex, link.mtu));
  return status;
}

absl::Status DetachXdpSafely(const DeviceContext& context, const Link& link, bool maybe_zero_copy) {
  if (maybe_zero_copy) RETURN_IF_ERROR(AwaitZeroCopyRelease(context, link));
  return DetachXdpAtAnyMtu(context, link);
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
  if (present != 0) {
    context_.lock.SlowCall([&] {
      context_.gates.Remove(link.ifindex);
      DetachTc(link.ifindex);
    });
  }
  absl::Status status = Attach(link);
  if (!status.ok()) Release();
  return status;
}

absl::Status Device::Refusal() const {
  return refusal_.empty() ? absl::OkStatus() : absl::FailedPreconditionError(refusal_);
}

// The programs ignore the device until Update puts it in their table.
absl::Status Device::Attach(Link link) {
  departed_.reset();
  shaping_.reset();
  maybe_zero_copy_ = true;
  tx_dropped_ = link.faults.send_drops;
  changes_ = {.ifindex = link.ifindex,
              .port = state_.name,
              .flags_set = (IFF_UP | IFF_PROMISC) & ~link.flags,
              .qdisc_added = !context_.links.HasIngressQdisc(link.ifindex)};
  RETURN_IF_ERROR(context_.journal.Write(changes_));
  RETURN_IF_ERROR(context_.lock.SlowCall([&] {
    RETURN_IF_ERROR(AttachTc(link.ifindex, context_.programs.TcFd()));
    return context_.links.SetFlags(link.ifindex, changes_.flags_set, true);
  }));
  link.flags |= changes_.flags_set;
  RETURN_IF_ERROR(ReplaceHook(link));
  return NoteHook(true);
}

absl::Status Device::Inherit(const Link& link, DeviceChanges changes) {
  changes_ = std::move(changes);
  tx_dropped_ = link.faults.send_drops;
  if (!options_.shaping) RETURN_IF_ERROR(RemoveShaping(context_.links, link));
  if (IsSwitchProgram(link.xdp_program)) {
    state_.mode = link.has_native_xdp ? PortMode::kDriver : PortMode::kGeneric;
  } else if (options_.hook == Hook::kAuto) {
    // Trying again unasked could reset the link.
    const std::string set = absl::StrCat("flowtier port set ", state_.name, " --hook ");
    xdp_error_ =
        absl::StrCat("an earlier daemon could not attach XDP, and trying again will say why; run `",
                     set, "tc && ", set, "auto`");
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

absl::Status Device::Change(const PortOptions& options) {
  const PortOptions before = std::exchange(options_, options);
  const absl::StatusOr<Link> link = context_.links.Get(changes_.ifindex);
  if (!link.ok()) return absl::OkStatus();  // They apply when the device is back.
  if (!AsksAnew(before, options)) return Update(*link);
  xdp_error_ = zero_copy_error_ = "";
  absl::Status status = Apply(*link);
  status.Update(Refusal());
  if (!status.ok()) {
    options_ = before;
    const absl::StatusOr<Link> now = context_.links.Get(changes_.ifindex);
    LogIfError(state_.name, now.ok() ? Apply(*now) : now.status());
  }
  return status;
}

DeviceFacts Device::Facts(const Link& link) const {
  DeviceFacts facts = context_.inspector.Facts(link, options_);
  facts.xdp_error = xdp_error_;
  facts.zero_copy_error = zero_copy_error_;
  return facts;
}

// A hook that is already right stays, because changing it resets many devices.
absl::Status Device::Apply(const Link& link) {
  const DevicePlan plan = PlanDevice(Facts(link), options_);
  if (plan.hook != state_.HookInForce() ||
      (state_.mode == PortMode::kGeneric && !plan.generic_allowed)) {
    return SetHook(link);
  }
  RETURN_IF_ERROR(Update(link));
  return NoteHook(true);
}

absl::Status Device::SetHook(const Link& link) {
  // On a full disk the old note stays, and the hook must be put back all the same.
  absl::Status status = NoteHook(false);
  status.Update(ReplaceHook(link));
  return status.ok() ? NoteHook(true) : status;
}

// Meanwhile the tc program switches every frame, so none slips past the rules.
absl::Status Device::ReplaceHook(const Link& link) {
  context_.table.SetFlag(id_, FT_PORT_HOOK_CHANGING, true);
  const absl::Cleanup done = [&] { context_.table.SetFlag(id_, FT_PORT_HOOK_CHANGING, false); };
  RETURN_IF_ERROR(RemoveXdp(link));
  xdp_error_ = zero_copy_error_ = "";

  absl::Status status;
  ASSIGN_OR_RETURN(const Link bare, link.has_xdp ? context_.links.Get(link.ifindex) : link);
  if (const DevicePlan plan = PlanDevice(Facts(bare), options_); plan.hook == Hook::kXdp) {
    status.Update(SetFeatures(bare, Hook::kXdp));
    TryXdp(bare, plan);
  }
  if (state_.HookInForce() == Hook::kTc) status.Update(SetFeatures(bare, Hook::kTc));
  ASSIGN_OR_RETURN(const Link now, context_.links.Get(link.ifindex));
  status.Update(Update(now));
  return status;
}

absl::Status Device::RemoveXdp(const Link& link) {
  CloseQueues();
  if (link.has_xdp) {
    RETURN_IF_ERROR(
        context_.lock.SlowCall([&] { return DetachXdpSafely(context_, link, maybe_zero_copy_); }));
  }
  state_.mode = PortMode::kPunt;
  return absl::OkStatus();
}

void Device::TryXdp(const Link& link, const DevicePlan& plan) {
  const auto attach = [&](bool generic) {
    return context_.lock.SlowCall(
        [&] { return AttachXdp(link.ifindex, context_.programs.XdpFd(), generic); });
  };
  absl::Status attached = attach(false);
  const bool generic = absl::IsUnimplemented(attached) && plan.generic_allowed;
  if (generic) attached = attach(true);
  if (attached.ok()) state_.mode = generic ? PortMode::kGeneric : PortMode::kDriver;
  xdp_error_ = std::string(attached.message());
}

// Only while the device has no XDP program, since drivers then refuse some of these changes.
absl::Status Device::SetFeatures(const Link& link, Hook hook) {
  const auto set = [&](const Features& features, bool on) {
    if (features.empty()) return absl::OkStatus();
    return context_.lock.SlowCall(
        [&] { return context_.ethtool.SetFeatures(link.name, features, on); });
  };
  const auto must_be_off = [&](const std::string& feature) { return MustBeOff(feature, hook); };
  Features harmless = changes_.features_cleared;
  std::erase_if(harmless, must_be_off);
  RETURN_IF_ERROR(set(harmless, true));

  ASSIGN_OR_RETURN(Features features, context_.ethtool.ActiveFeatures(link.name));
  std::erase_if(features, std::not_fn(must_be_off));
  if (features.empty()) return absl::OkStatus();
  changes_.features_cleared.insert(features.begin(), features.end());
  RETURN_IF_ERROR(context_.journal.Write(changes_));
  return set(features, false);
}

void Device::Refresh() {
  const absl::StatusOr<Link> link = context_.links.Get(changes_.ifindex);
  if (absl::IsNotFound(link.status())) {
    spdlog::info("device {} is gone; its port waits for it", state_.name);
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

  DeviceFacts facts = Facts(link);
  const bool reconfigured = link.mtu != mtu_ || facts.channels != channels_;
  if (reconfigured) facts.xdp_error = facts.zero_copy_error = zero_copy_error_ = "";
  // `auto` gives XDP up at once if it has become unsafe. It takes XDP up, which may reset the link,
  // only when somebody has just reconfigured the device.
  const Hook hook = PlanDevice(facts, options_).hook;
  if (hook != state_.HookInForce() &&
      (hook == Hook::kTc || reconfigured || options_.hook == Hook::kXdp)) {
    spdlog::info("device {} has changed; choosing its hook again", state_.name);
    return SetHook(link);
  }
  return Update(link, std::move(facts));
}

// It also puts back a qdisc that somebody has removed, and tries again after a failure.
absl::Status Device::Shape(Link& link) {
  if (!shaping_failed_ && shaping_ == options_.shaping && (!shaping_ || link.qdisc == "htb"))
    return absl::OkStatus();
  shaping_ = options_.shaping;
  absl::Status status = context_.lock.SlowCall([&] {
    return shaping_ ? SetShaping(context_.links, link, *shaping_)
                    : RemoveShaping(context_.links, link);
  });
  shaping_failed_ = !status.ok();
  link = context_.links.Get(link.ifindex).value_or(link);
  return status;
}

absl::Status Device::Update(Link link, DeviceFacts facts) {
  const absl::Status shaped = Shape(link);
  mac_ = link.mac;
  peer_ = {link.peer_namespace, link.peer};
  mtu_ = link.mtu;
  channels_ = facts.channels;
  const bool had_gates = state_.ifindex != 0 && state_.no_tc.empty();

  DevicePlan plan = PlanDevice(facts, options_);
  absl::Status status = ServeQueues(link, plan.sockets);
  if (!status.ok() && plan.sockets.zero_copy != 0) {
    facts.zero_copy_error = zero_copy_error_ = std::string(status.message());
    plan = PlanDevice(facts, options_);
    status = ServeQueues(link, plan.sockets);
  }
  refusal_ = plan.refusal;
  const bool was_shaped = state_.shaped;
  context_.inspector.Inspect(link, facts, plan, state_);
  if (state_.shaped != was_shaped) context_.workers.SendByKernel(id_, state_.NeedsKernelToSend());
  faults_ = link.faults;
  if (state_.shaped) faults_.send_drops += CountQdiscDrops(context_.links, link);
  status.Update(shaped);
  const absl::StatusOr<Link> visible =
      IsInternal() ? context_.links.Get(link.peer, link.peer_namespace) : link;
  state_.enabled = visible.ok() && (visible->flags & IFF_UP) != 0;
  state_.visible_mac = visible.ok() ? visible->mac : MacAddress();
  CountDrops(link);
  EnsureGates(had_gates);
  status.Update(context_.table.Set(id_, state_, options_.fail_to_host));
  return status;
}

// A veth's count falls when it loses queues.
void Device::CountDrops(const Link& link) {
  const uint64_t before = std::exchange(tx_dropped_, link.faults.send_drops);
  if (!state_.counts_drops || link.faults.send_drops <= before) return;
  context_.workers.GetCounters().Drop(DropReason::kSendFailed, link.faults.send_drops - before);
}

void Device::EnsureGates(bool had_them) {
  const absl::StatusOr<bool> added =
      context_.gates.Ensure(state_.ifindex, state_.nic.unusable.empty());
  state_.no_tc = std::string(added.status().message());
  if (had_them && added.value_or(false))
    spdlog::warn("device {} lost its tc filters; adding them again", state_.name);
}

// Until a queue has a socket, its misses reach the workers by way of tc and the punt device.
absl::Status Device::ServeQueues(const Link& link, const SocketPlan& plan) {
  if (state_.HookInForce() != Hook::kXdp || plan == sockets_) return absl::OkStatus();
  CloseQueues();
  sockets_ = plan;
  const bool zero_copy = plan.zero_copy != 0;
  if (zero_copy) {
    maybe_zero_copy_ = true;
    context_.table.SetFlag(id_, FT_PORT_ZERO_COPY, true);
  }
  std::vector<int> sockets;
  for (uint32_t queue = 0; queue < plan.receiving; ++queue) {
    const absl::StatusOr<int> socket =
        context_.workers.AddQueue(id_, {.ifindex = link.ifindex,
                                        .index = queue,
                                        .zero_copy = queue < plan.zero_copy,
                                        .sends = queue < plan.sending,
                                        .counts_drops = CountsDrops(link)});
    // A device that does not say how many queues it uses may have fewer than its maximum.
    if (queue > 0 && queue >= plan.zero_copy && absl::IsInvalidArgument(socket.status())) break;
    RETURN_IF_ERROR(socket.status());
    sockets.push_back(*socket);
  }
  // A queue has one socket at a time, so those that it had before are now released.
  if (!sockets.empty()) maybe_zero_copy_ = zero_copy;
  context_.table.SetFlag(id_, FT_PORT_ZERO_COPY, zero_copy);
  if (state_.mode != PortMode::kGeneric) {
    state_.mode = zero_copy ? PortMode::kZeroCopy : PortMode::kDriver;
  }
  return context_.table.SetSockets(id_, sockets);
}

void Device::CloseQueues() {
  if (std::exchange(sockets_, {}).receiving == 0) return;
  context_.table.SetSockets(id_, {}).IgnoreError();
  context_.workers.RemoveQueues(id_);
}

void Device::Release() {
  context_.table.Remove(id_);
  CloseQueues();
  if (state_.shaped) context_.workers.SendByKernel(id_, false);
  if (changes_.ifindex != 0) {
    RestoreDevice(context_, std::exchange(changes_, {}), maybe_zero_copy_);
  }
  state_ = {
      .name = state_.name, .no_xdp_egress = "its device is gone", .no_tc = "its device is gone"};
}

void RestoreDevice(const DeviceContext& context, const DeviceChanges& changes,
                   bool maybe_zero_copy) {
  context.lock.SlowCall([&] {
    const absl::StatusOr<Link> link = context.links.Get(changes.ifindex);
    if (!link.ok()) return;
    if (link->has_xdp) LogIfError(link->name, DetachXdpSafely(context, *link, maybe_zero_copy));
    DetachTc(link->ifindex);
    context.gates.Remove(link->ifindex);
    LogIfError(link->name, RemoveShaping(context.links, *link));
    if (changes.qdisc_added)
      LogIfError(link->name, context.links.RemoveUnusedIngressQdisc(link->ifindex));
    LogIfError(link->name, context.ethtool.SetFeatures(link->name, changes.features_cleared, true));
    // It may have joined a bond meanwhile, which needs it up.
    const uint32_t flags = link->master != 0 ? changes.flags_set & ~IFF_UP : changes.flags_set;
    LogIfError(link->name, context.links.SetFlags(link->ifindex, flags, false));
  });
  context.journal.Erase(changes.ifindex);
}

}  // namespace flowtier
