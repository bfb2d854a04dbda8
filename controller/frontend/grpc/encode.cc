#include "controller/frontend/grpc/encode.h"

#include "controller/config/entity_codec.h"
#include "controller/frontend/continuation.h"
#include "controller/switch/event_log.h"
#include "datapath/base/clock.h"
#include "proto/codec.h"

namespace flowtier {
namespace {

v1::Counters Encode(Counts counts) {
  v1::Counters message;
  message.set_packets(counts.packets);
  message.set_bytes(counts.bytes);
  return message;
}

v1::Endpoints Encode(const Tuple& tuple) {
  v1::Endpoints message;
  message.set_source(EncodeAddress(tuple.source.Value(), tuple.ipv6 ? 16 : 4));
  message.set_destination(EncodeAddress(tuple.destination.Value(), tuple.ipv6 ? 16 : 4));
  message.set_source_port(tuple.source_port);
  message.set_destination_port(tuple.destination_port);
  return message;
}

// The fields that are not zero.
v1::Match Encode(const MetadataKey& metadata) {
  Match match;
  for (const FieldInfo& field : MetadataFields()) {
    if (!field.IsRunOfRegisters() && field.Get(metadata) != 0)
      match.Add({field.id, field.Get(metadata), field.AllOnes()});
  }
  return EncodeMatch(match);
}

void AddMemberNames(const google::protobuf::Descriptor& message,
                    google::protobuf::RepeatedPtrField<std::string>& names) {
  const google::protobuf::OneofDescriptor& kinds = *message.FindOneofByName("kind");
  for (int i = 0; i < kinds.field_count(); ++i) *names.Add() = kinds.field(i)->name();
}

}  // namespace

v1::BridgeState Encode(const BridgeView& bridge) {
  v1::BridgeState message;
  *message.mutable_bridge() = EncodeBridgeSpec(bridge.spec);
  message.set_owner(bridge.owner);
  message.set_ports(bridge.ports);
  message.set_rules(bridge.rules);
  return message;
}

v1::PortState Encode(const PortView& port) {
  v1::PortState message;
  *message.mutable_port() = EncodePortSpec(port.config.spec);
  message.set_owner(port.config.owner);
  const PortState& state = port.state;
  v1::PortStatus& status = *message.mutable_status();
  status.set_number(Raw(port.config.number));
  status.set_up(state.up);
  status.set_ifindex(state.ifindex);
  status.set_mtu(state.tunnel ? 0 : state.mtu);
  if (port.config.spec.options.kind != PortKind::kPatch) {
    status.set_hook(static_cast<v1::Hook>(state.HookInForce()));
    status.set_mode(PortModeName(state.mode));
  }
  status.set_queues(state.queues);
  status.set_no_xdp_egress_reason(state.no_xdp_egress);
  for (const std::string& warning : state.warnings) status.add_warnings(warning);
  for (const std::string& notice : state.notices) status.add_notices(notice);
  *status.mutable_received() = Encode(port.counts.received);
  status.set_sent_packets(port.counts.sent.packets);
  status.set_sent_bytes(port.counts.sent.bytes);
  status.set_receive_drops(port.counts.receive_drops);
  status.set_send_drops(port.counts.send_drops);
  status.set_receive_errors(port.counts.receive_errors);
  status.set_send_errors(port.counts.send_errors);
  for (const MemberState& each : state.members) {
    v1::MemberStatus& member = *status.add_members();
    member.set_name(each.name);
    member.set_up(each.up);
    member.set_active(each.active);
  }
  if (port.bfd) {
    v1::BfdStatus& bfd = *status.mutable_bfd();
    bfd.set_state(BfdStateName(port.bfd->state));
    bfd.set_remote_state(BfdStateName(port.bfd->remote_state));
    bfd.set_diagnostic(BfdDiagnosticName(port.bfd->diagnostic));
    bfd.set_flaps(port.bfd->flaps);
  }
  return message;
}

v1::RuleState Encode(const RuleView& view) {
  v1::RuleState message;
  EncodeRule(view.rule->spec, *message.mutable_rule());
  message.mutable_rule()->set_bridge(view.bridge);
  message.set_owner(view.rule->owner);
  message.set_learned(view.rule->learned);
  *message.mutable_counters() = Encode(view.rule->counts.Read());
  message.set_age_seconds(absl::ToDoubleSeconds(MonotonicNow() - view.rule->created));
  return message;
}

v1::ResourceState Encode(const ResourceView& view) {
  v1::ResourceState message;
  *message.mutable_entity() = EncodeResource(view.resource->spec, view.resource->key.bridge);
  message.set_owner(view.resource->owner);
  for (const Counts counts : view.buckets) *message.add_buckets() = Encode(counts);
  message.set_passed(view.passed);
  message.set_dropped(view.dropped);
  message.set_connections(view.connections);
  if (view.resource->key.kind == ResourceKind::kMirror)
    *message.mutable_mirrored() = Encode(view.mirrored);
  message.set_samples(view.exported.samples);
  message.set_lost_samples(view.exported.lost);
  message.set_error(view.exported.error);
  return message;
}

v1::Connection Encode(const Connection& connection) {
  v1::Connection message;
  message.set_zone(connection.tuples[0].zone);
  message.set_protocol(connection.tuples[0].protocol);
  *message.mutable_original() = Encode(connection.tuples[0]);
  *message.mutable_reply() = Encode(connection.tuples[1]);
  message.set_phase(static_cast<v1::Phase>(static_cast<int>(connection.phase) + 1));
  message.set_mark(connection.marks.mark);
  message.set_label(EncodeAddress(connection.marks.label, 16));
  message.set_seconds_left(absl::ToDoubleSeconds(connection.left));
  message.set_age_seconds(absl::ToDoubleSeconds(connection.age));
  *message.mutable_original_counters() = Encode(connection.counts[0]);
  *message.mutable_reply_counters() = Encode(connection.counts[1]);
  message.set_offloaded(connection.offloaded);
  return message;
}

v1::Station Encode(const FdbEntryView& entry) {
  v1::Station message;
  message.set_bridge(entry.bridge);
  message.set_mac(EncodeAddress(entry.mac, 6));
  message.set_vlan(entry.vlan);
  message.set_port(entry.port);
  message.set_idle_seconds(absl::ToDoubleSeconds(entry.idle));
  return message;
}

v1::Membership Encode(const MembershipView& view) {
  v1::Membership message;
  message.set_bridge(view.bridge);
  message.set_vlan(view.vlan);
  message.set_group(view.group);
  message.set_port(view.port);
  return message;
}

v1::Talker Encode(const Talker& talker) {
  v1::Talker message;
  message.set_address(talker.address.Text());
  *message.mutable_sent() = Encode(talker.sent);
  *message.mutable_received() = Encode(talker.received);
  return message;
}

v1::Flow Encode(const FlowView& flow) {
  v1::Flow message;
  message.set_bridge(flow.bridge);
  message.set_in_port(flow.in_port);
  *message.mutable_match() = EncodeMatch(flow.match);
  *message.mutable_actions() = EncodeActions(flow.actions);
  if (flow.drop_reason) message.set_drop_reason(DropReasonName(*flow.drop_reason));
  message.set_tier(static_cast<v1::Tier>(flow.tier));
  for (const Refusal& refusal : flow.refusals) {
    v1::Refusal& entry = *message.add_refusals();
    entry.set_tier(static_cast<v1::Tier>(refusal.tier));
    entry.set_reason(refusal.reason);
  }
  *message.mutable_counters() = Encode(flow.counts);
  message.set_idle_seconds(absl::ToDoubleSeconds(flow.idle));
  message.set_packets_per_second(flow.packets_per_second);
  message.set_ahead(flow.ahead);
  message.set_recirc_id(flow.stage);
  message.set_next_recirc_id(flow.next_stage);
  if (flow.bucket) message.set_bucket(*flow.bucket);
  return message;
}

v1::ExplainResponse Encode(const Explanation& explanation) {
  v1::ExplainResponse message;
  for (const auto& [bridge, table, rule, notes] : explanation.tables) {
    v1::TableVisit& visit = *message.add_tables();
    visit.set_table(table);
    if (rule != nullptr) *visit.mutable_rule() = Encode(RuleView{bridge, rule});
    visit.set_bridge(bridge);
    for (const std::string& note : notes) visit.add_notes(note);
  }
  for (const FlowView& flow : explanation.earlier_flows)
    *message.add_earlier_flows() = Encode(flow);
  *message.mutable_flow() = Encode(explanation.flow);
  message.set_cached(explanation.cached);
  message.set_whole_table(explanation.whole_table);
  return message;
}

v1::Event Encode(const Event& event) {
  struct Subject {
    v1::Event& message;
    void operator()(const RuleView& rule) { *message.mutable_rule() = Encode(rule); }
    void operator()(const std::shared_ptr<const BridgeView>& bridge) {
      *message.mutable_bridge() = Encode(*bridge);
    }
    void operator()(const std::shared_ptr<const PortView>& port) {
      *message.mutable_port() = Encode(*port);
    }
    void operator()(const std::shared_ptr<const FlowView>& flow) {
      *message.mutable_flow() = Encode(*flow);
    }
    void operator()(const std::shared_ptr<const ResourceView>& resource) {
      *message.mutable_resource() = Encode(*resource);
    }
  };
  v1::Event message;
  message.set_type(static_cast<v1::Event::Type>(event.type));
  std::visit(Subject{message}, event.subject);
  return message;
}

v1::PacketIn Encode(const PacketIn& packet) {
  const PacketInContext& context = packet.context;
  v1::PacketIn message;
  message.set_bridge(context.bridge);
  message.set_frame(context.action.pause ? packet.frame
                                         : packet.frame.substr(0, context.action.max_length));
  message.set_length(packet.frame.size());
  message.set_in_port(context.in_port == kNoPort ? 0 : Raw(context.in_port));
  message.set_reason(static_cast<v1::PacketInReason>(context.action.reason));
  message.set_userdata(context.action.userdata);
  if (context.metadata.Any()) *message.mutable_fields() = Encode(context.metadata);
  message.set_table(context.table);
  message.set_cookie(context.cookie);
  message.set_overflowed(packet.overflowed);
  message.set_paused(context.action.pause);
  EncodeContinuation(context, message);
  return message;
}

v1::CapturedFrame Encode(CapturedFrame frame) {
  static_assert(int{FT_IN} == v1::DIRECTION_IN && int{FT_OUT} == v1::DIRECTION_OUT);
  v1::CapturedFrame message;
  message.set_frame(std::move(frame.frame));
  message.set_length(frame.length);
  message.set_time_ns(absl::ToUnixNanos(frame.time));
  message.set_direction(static_cast<v1::Direction>(frame.direction));
  return message;
}

v1::WriteResponse Encode(const WriteResult& result) {
  v1::WriteResponse message;
  message.set_revision(result.revision);
  message.set_added(result.counts.added);
  message.set_changed(result.counts.changed);
  message.set_removed(result.counts.removed);
  message.set_unchanged(result.counts.unchanged);
  for (const PortView& port : result.ports) *message.add_ports() = Encode(port);
  return message;
}

v1::GetStatusResponse Encode(const StatusView& status) {
  v1::GetStatusResponse message;
  message.set_revision(status.revision);
  for (const TierView& tier : status.tiers) {
    v1::TierStatus& entry = *message.add_tiers();
    entry.set_name(TierName(tier.kind));
    entry.set_available(tier.unavailable.empty());
    entry.set_reason(tier.unavailable);
    entry.set_flows(tier.traffic.flows);
    entry.set_packets(tier.packets);
    entry.set_capacity(tier.capacity);
    entry.set_moves_in(tier.traffic.moves_in);
    entry.set_moves_out(tier.traffic.moves_out);
  }
  for (size_t i = 0; i < kDropReasons; ++i) {
    (*message.mutable_drops())[kDropReasonNames[i]] = status.drops[static_cast<DropReason>(i)];
  }
  message.mutable_owner_revisions()->insert(status.owner_revisions.begin(),
                                            status.owner_revisions.end());
  message.set_bridges(status.bridges);
  message.set_ports(status.ports);
  message.set_rules(status.rules);
  message.set_uptime_seconds(absl::ToDoubleSeconds(status.uptime));
  for (const WorkerStats& worker : status.workers) {
    v1::WorkerStatus& entry = *message.add_workers();
    entry.set_queues(worker.queues);
    entry.set_packets(worker.packets);
    entry.set_frames(worker.frames);
    entry.set_free_frames(worker.free_frames);
    entry.set_kernel_frames(worker.kernel_frames);
  }
  for (const auto& [bridge, table, rules, why_not] : status.large_tables) {
    v1::LargeTable& entry = *message.add_large_tables();
    entry.set_bridge(bridge);
    entry.set_table(table);
    entry.set_rules(rules);
    entry.set_held_whole(why_not.empty());
    entry.set_reason(why_not);
  }
  message.set_misses_to_host(status.misses_to_host);
  message.set_connections(status.connections);
  message.set_max_connections(status.max_connections);
  message.set_revalidations(status.revalidations);
  message.set_placement_rounds(status.placement_rounds);
  message.set_placement_round_seconds(absl::ToDoubleSeconds(status.placement_round));
  return message;
}

v1::GetCapabilitiesResponse Capabilities() {
  v1::GetCapabilitiesResponse message;
  for (const FieldInfo& field : AllFields()) {
    v1::FieldCapability& entry = *message.add_fields();
    entry.set_field(EncodeField(field.id));
    entry.set_name(field.name);
    entry.set_bits(field.bits);
    entry.set_maskable(field.maskable);
    entry.set_writable(field.writable);
    if (field.prerequisite != Prerequisite::kNone)
      entry.set_prerequisite(PrerequisiteText(field.prerequisite));
  }
  AddMemberNames(*v1::Action::descriptor(), *message.mutable_actions());
  AddMemberNames(*v1::Port::descriptor(), *message.mutable_port_kinds());
  message.mutable_limits()->insert({
      {"actions_per_rule", kMaxActions},
      {"buckets_per_group", kMaxBuckets},
      {"capture_bytes", FT_CAPTURE_BYTES},
      {"captures", FT_CAPTURES},
      {"meters", kMaxMeters},
      {"mtu", FT_MAX_MTU},
      {"packet_in_queue", PacketHub::kQueuePackets},
      {"ports", FT_MAX_PORTS - 1},
      {"request_ids", WriteHistory::kRequests},
      {"resources", kMaxResources},
      {"rules", kMaxRules},
      {"tables", kMaxTable + 1},
      {"userdata_bytes", kMaxUserdata},
      {"watch_events", EventLog::kCapacity},
  });
  return message;
}

}  // namespace flowtier
