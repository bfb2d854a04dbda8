#include "controller/frontend/openflow/notifier.h"

#include "controller/frontend/continuation.h"
#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"

namespace flowtier::openflow {
namespace {

constexpr size_t kMostMonitors = 1024;

PacketInCause CauseOf(const PacketInContext& context, Version version) {
  using enum PacketInContext::Origin;
  if (context.action.reason == action::PacketInReason::kInvalidTtl)
    return PacketInCause::kInvalidTtl;
  if (context.action.reason == action::PacketInReason::kNoMatch ||
      (context.origin == kTableMissRule && version != Version::k10))
    return PacketInCause::kNoMatch;
  return context.origin == kNoRule && version >= Version::k14 ? PacketInCause::kPacketOut
                                                              : PacketInCause::kAction;
}

RemovalReason ReasonOf(Event::Type type, const RuleView& view, const Config& config,
                       Version version) {
  if (type == Event::Type::kIdleTimeout) return RemovalReason::kIdle;
  if (type == Event::Type::kHardTimeout) return RemovalReason::kHard;
  RemovalReason reason = RemovalReason::kDelete;
  ForEachResourceNamed(view.rule->spec.actions, [&](ResourceId id) {
    if (config.FindResource({id.first, view.bridge, id.second}) != nullptr) return;
    if (id.first == ResourceKind::kGroup && version >= Version::k13)
      reason = RemovalReason::kGroupDelete;
    if (id.first == ResourceKind::kMeter && version >= Version::k14)
      reason = RemovalReason::kMeterDelete;
  });
  return reason;
}

}  // namespace

absl::Status Notifier::Enable(bool enabled) {
  if (!enabled) packets_.reset();
  if (enabled && !packets_) {
    packets_.emplace(bridge_.GetSwitch().Packets(), [this](const PacketInContext& context) {
      return context.action.id == controller_id_ && IsForControllers(context.action.reason) &&
             context.bridge == bridge_.Name();
    });
    Subscribe();
    ports_ = bridge_.Ports();
  }
  return TellBridge();
}

absl::Status Notifier::SetControllerId(uint16_t id) {
  controller_id_ = id;
  return TellBridge();
}

absl::Status Notifier::Configure(const AsyncConfig& config) {
  config_ = config;
  return TellBridge();
}

// From OpenFlow 1.3 on, only a rule sends misses to the controller.
absl::Status Notifier::TellBridge() {
  const auto wants = [&](PacketInCause cause) {
    return IsEnabled() && controller_id_ == 0 &&
           config_.Wants(AsyncConfig::Kind::kPacketIn, cause, Role::kEqual);
  };
  return member_.Want(wants(PacketInCause::kNoMatch) && channel_.version == Version::k10,
                      wants(PacketInCause::kInvalidTtl));
}

void Notifier::Subscribe() {
  if (!events_) events_.emplace(bridge_.GetSwitch().Events().entities);
}

absl::Status Notifier::Monitor(Reader& in, MultipartReply& reply) {
  using enum MonitorRequest::Command;
  std::map<uint32_t, MonitorRequest> monitors = monitors_;
  std::vector<MonitorRequest> added;
  while (!in.Done()) {
    ASSIGN_OR_RETURN(const MonitorRequest request, MonitorRequest::Read(in, channel_.version));
    const bool existed = monitors.erase(request.id) != 0;
    if (existed != (request.command != kAdd))
      return Refuse(existed ? kMonitorExists : kUnknownMonitor, "monitor ", request.id,
                    existed ? " exists" : " does not exist");
    if (request.command != kDelete) monitors.emplace(request.id, added.emplace_back(request));
  }
  if (monitors.size() > kMostMonitors)
    return Refuse(kNotPermitted, "a connection has at most ", kMostMonitors, " monitors");
  monitors_ = std::move(monitors);
  Subscribe();

  const Config config = bridge_.GetSwitch().GetConfig();
  absl::flat_hash_set<const Rule*> sent;
  for (const MonitorRequest& monitor : added) {
    if (!monitor.Wants(RuleEvent::kInitial)) continue;
    for (const RulePtr& rule : bridge_.Rules(config, monitor.selector)) {
      if (!sent.insert(rule.get()).second) continue;
      reply.Add([&](Writer& out) {
        WriteRuleUpdate(out, rule->spec, RuleEvent::kInitial, {}, monitor.WantsActions(),
                        channel_.version);
      });
      RETURN_IF_ERROR(channel_.Pace());
    }
  }
  return absl::OkStatus();
}

absl::Status Notifier::CancelMonitor(uint32_t id) {
  return monitors_.erase(id) != 0 ? absl::OkStatus()
                                  : Refuse(kUnknownMonitor, "there is no monitor ", id);
}

absl::InlinedVector<int, 3> Notifier::Fds() const {
  absl::InlinedVector<int, 3> fds = {member_.Fd()};
  if (packets_) fds.push_back(packets_->Fd());
  if (events_) fds.push_back(events_->Fd());
  return fds;
}

absl::Status Notifier::Run() {
  if (channel_.stream.IsFull()) return absl::OkStatus();
  if (const std::optional<uint64_t> generation = member_.TakeDemotion();
      generation && channel_.version != Version::k10 && Wants(AsyncConfig::Kind::kRoleStatus, 0)) {
    channel_.Send(Type::kRoleStatus, 0, [&](Writer& out) {
      out.U32(static_cast<uint32_t>(Role::kSecondary)).Zeros(4).U64(*generation);
    });
  }
  if (events_) RETURN_IF_ERROR(SendEvents());
  // So many at most, so that a flood leaves time for the controller's requests.
  for (size_t sent = 0; packets_ && sent < PacketHub::kQueuePackets && !channel_.stream.IsFull();
       ++sent) {
    const std::optional<PacketIn> packet = packets_->Next();
    if (!packet) break;
    SendPacketIn(*packet);
  }
  return absl::OkStatus();
}

void Notifier::SendPacketIn(const PacketIn& packet) {
  const PacketInContext& context = packet.context;
  const bool has_rule = context.origin != PacketInContext::Origin::kNoRule;
  PacketInMessage message = {
      packet.frame,           context.in_port,
      context.metadata,       CauseOf(context, channel_.version),
      context.table,          has_rule ? std::optional(context.cookie) : std::nullopt,
      context.action.userdata};
  const bool is_plain_miss = message.cause == PacketInCause::kNoMatch && !has_rule;
  if (!Wants(AsyncConfig::Kind::kPacketIn, message.cause) ||
      (is_plain_miss && channel_.version != Version::k10))
    return;
  if (context.action.pause) {
    v1::SendPacketRequest rest;
    EncodeContinuation(context, rest);
    message.continuation = rest.SerializeAsString();
  }
  if (!WritePacketIn(channel_.stream.Output(), message, channel_.packet_in_format,
                     channel_.version))
    spdlog::warn("{}: a paused packet is too long for OpenFlow, and is lost", channel_.name);
}

absl::Status Notifier::SendEvents() {
  const std::optional<std::vector<Event>> events = events_->Take();
  if (!events) {
    if (!monitors_.empty())
      return absl::DataLossError("more rules have changed at once than a monitor can follow");
    SendPortChanges();
    return absl::OkStatus();
  }
  if (events->empty()) return absl::OkStatus();
  const Config config = bridge_.GetSwitch().GetConfig();
  std::optional<MultipartReply> updates;
  bool ports_changed = false;
  for (const Event& event : *events) {
    const auto* rule = std::get_if<RuleView>(&event.subject);
    if (rule != nullptr && rule->bridge == bridge_.Name() && rule->rule->owner == kOwner)
      SendRuleEvent(event.type, *rule, config, updates);
    ports_changed |= std::holds_alternative<std::shared_ptr<const PortView>>(event.subject);
  }
  if (updates) updates->Finish();
  if (ports_changed) SendPortChanges();
  return absl::OkStatus();
}

void Notifier::SendRuleEvent(Event::Type type, const RuleView& view, const Config& config,
                             std::optional<MultipartReply>& updates) {
  const RuleSpec& rule = view.rule->spec;
  const Version version = channel_.version;
  const RuleEvent event = type != Event::Type::kPut ? RuleEvent::kRemoved
                          : view.replaces           ? RuleEvent::kModified
                                                    : RuleEvent::kAdded;
  const RemovalReason reason =
      event == RuleEvent::kRemoved ? ReasonOf(type, view, config, version) : RemovalReason();
  if (event == RuleEvent::kRemoved && (rule.openflow_flags & kSendFlowRemoved) != 0 &&
      Wants(AsyncConfig::Kind::kRuleRemoved, reason)) {
    channel_.Send(channel_.uses_nxm ? Type::kNxFlowRemoved : Type::kFlowRemoved, 0,
                  [&](Writer& out) {
                    WriteRuleRemoved(out, bridge_.History().Report(*view.rule, MonotonicNow()),
                                     reason, version, channel_.uses_nxm);
                  });
  }
  std::optional<bool> with_actions;
  for (const auto& [id, monitor] : monitors_) {
    if (monitor.Wants(event) && monitor.selector.filter.Selects(rule) &&
        monitor.selector.Keeps(rule))
      with_actions = with_actions.value_or(false) || monitor.WantsActions();
  }
  if (!with_actions) return;
  if (!updates) updates.emplace(channel_.stream.Output(), version, MonitorKind(version), 0);
  updates->Add(
      [&](Writer& out) { WriteRuleUpdate(out, rule, event, reason, *with_actions, version); });
}

void Notifier::SendPortChanges() {
  enum Reason : uint8_t { kAdded, kDeleted, kModified };
  if (!IsEnabled()) return;
  const auto send = [&](Reason reason, const PortDescription& port) {
    if (!Wants(AsyncConfig::Kind::kPortStatus, reason)) return;
    channel_.Send(Type::kPortStatus, 0,
                  [&](Writer& out) { WritePort(out.U8(reason).Zeros(7), port, channel_.version); });
  };
  std::map<PortNumber, PortDescription> before = std::exchange(ports_, bridge_.Ports());
  std::erase_if(before, [&](const auto& old) {
    const auto now = ports_.find(old.first);
    const bool has_gone = now == ports_.end() || now->second.name != old.second.name;
    if (has_gone) send(kDeleted, old.second);
    return has_gone;
  });
  for (const auto& [number, port] : ports_) {
    const auto old = before.find(number);
    if (old == before.end() || old->second != port)
      send(old == before.end() ? kAdded : kModified, port);
  }
}

absl::Status Resume(const Message& message, Bridge& bridge) {
  ASSIGN_OR_RETURN(const Resumed resumed, ReadResume(message));
  Injection how = {bridge.Name(), resumed.packet.in_port, resumed.packet.metadata};
  v1::SendPacketRequest rest;
  if (!rest.ParseFromArray(resumed.continuation.data(), resumed.continuation.size()))
    return Refuse(kStaleContinuation, "a continuation is damaged");
  absl::Status status =
      DecodeContinuation(rest, [](absl::string_view) { return std::optional<PortNumber>(); }, how);
  if (status.ok()) status = bridge.Send(how, resumed.packet.frame);
  return WithCode(status, kStaleContinuation);
}

}  // namespace flowtier::openflow
