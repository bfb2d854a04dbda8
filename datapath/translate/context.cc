#include "datapath/translate/context.h"

#include <linux/if_ether.h>

#include <algorithm>

#include "datapath/translate/details.h"
#include "datapath/translate/icmp.h"
#include "datapath/translate/stage_runner.h"

namespace flowtier {
namespace {

FlowKey VlanBits() {
  FlowKey bits;
  for (int i = 0; i < FT_MAX_VLANS; ++i) {
    bits.vlan_tci[i] = 0xffff;
    bits.vlan_8021ad[i] = 0xff;
  }
  return bits;
}

// Those that an Edit overwrites in place.
FlowKey InPlaceBits() {
  FlowKey bits = ~VlanBits();
  bits.in_port = 0;
  return bits;
}

bool Retags(const Step& step) { return step.edit && step.edit->ChangesVlans(); }

// The metadata that is the packet's own, and that no cached flow depends on.
MetadataKey FromThePacket(const TranslationContext::Headers& headers) {
  MetadataKey bits = headers.hidden.OrDefault();
  for (const FieldInfo& field : MetadataFields()) {
    if (field.IsDiscovery()) field.Set(bits, field.AllOnes());
  }
  return bits;
}

}  // namespace

TranslationContext::TranslationContext(const Upcall& packet, PortNumber in_port)
    : packet_(packet),
      now_{.actual = packet.key,
           .metadata = packet.metadata,
           .stack = {packet.stack.begin(), packet.stack.end()}},
      sent_tags_(TagsOf(packet.key)) {
  FlowKey& key = now_.actual;
  key.in_port = htons(Raw(in_port));
  now_.seen = key;
  consulted.in_port = consulted.eth_type = 0xffff;

  const absl::Span<const uint8_t> header = packet.first ? packet.first->header : packet.transport;
  if (packet.first) key.ip_proto = packet.first->protocol;
  const bool icmp = Meets(key, Prerequisite::kIcmp) || Meets(key, Prerequisite::kIcmpv6);
  if (packet.first) {
    key.tp_src = icmp ? htons(header[0]) : Load<uint16_t>(header.data());
    key.tp_dst = icmp ? htons(header[1]) : Load<uint16_t>(header.data() + 2);
    if (key.ip_proto == IPPROTO_TCP)
      key.tcp_flags = Load<uint16_t>(header.data() + 12) & htons(0x0fff);
  }
  if (!icmp || header.empty()) return;
  sent_body_ = now_.icmp_body = IcmpBodyOf(header);
  if (Meets(now_.seen, Prerequisite::kNd) && key.tp_dst == 0)
    ReadDiscovery(now_.icmp_body, now_.metadata);
}

// Innermost first.
TranslationContext::Tags TranslationContext::TagsOf(const FlowKey& key) {
  const uint16_t present = htons(FT_VLAN_PRESENT);
  Tags tags;
  for (int i = 0; i < FT_MAX_VLANS && (key.vlan_tci[i] & present) != 0; ++i) {
    tags.insert(tags.begin(), {.tpid = htons(key.vlan_8021ad[i] != 0 ? ETH_P_8021AD : ETH_P_8021Q),
                               .tci = static_cast<uint16_t>(key.vlan_tci[i] & ~present)});
  }
  return tags;
}

bool TranslationContext::Has(Prerequisite prerequisite) {
  if (prerequisite == Prerequisite::kNone) return true;
  Consult(DecidingBits(prerequisite));
  return Meets(now_.seen, prerequisite);
}

bool TranslationContext::IsFragment() {
  consulted.ip_frag |= FT_FRAG_ANY;
  return now_.seen.ip_frag != 0;
}

bool TranslationContext::LacksPorts() {
  if (!IsFragment()) return false;
  consulted.ip_frag |= FT_FRAG_LATER;
  return (now_.seen.ip_frag & FT_FRAG_LATER) != 0 && !now_.follows_first;
}

FieldValue TranslationContext::Read(Field id, FieldValue mask) {
  const FieldInfo& field = Describe(id);
  if (!Has(field.prerequisite)) return 0;
  if (field.IsDiscovery()) uncacheable = kReadsDiscovery;
  if (now_.hidden && field.IsTunnel() && (field.Get(*now_.hidden) & mask) != 0) {
    uncacheable = kReadsOuterAddress;
  }
  if (field.IsMetadata()) return field.Get(now_.metadata) & mask;
  Consult(field.Place(mask));
  return field.Get(now_.seen) & mask;
}

void TranslationContext::Write(const FieldBits& bits) {
  const FieldInfo& field = Describe(bits.field);
  if (!Has(field.prerequisite)) return;
  const auto merged = [&](const auto& key) { return (field.Get(key) & ~bits.mask) | bits.value; };
  if (field.IsMetadata()) {
    field.Set(now_.metadata, merged(now_.metadata));
    if (field.IsTunnel()) NoteTunnelField(field, bits.mask);
    if (!field.IsDiscovery()) return;
    uncacheable = kReadsDiscovery;
    return WriteDiscovery(field.id, now_.metadata, now_.icmp_body);
  }
  const FlowKey mask = field.Mask();
  if (mask.vlan_tci[0] != 0) TakeOverVlans();
  Change(field, merged(now_.actual), bits.mask);
  now_.overwritten |= field.Place(bits.mask);
  if ((mask.tp_src | mask.tp_dst) == 0 || !LacksPorts()) field.Set(now_.seen, merged(now_.seen));
}

void TranslationContext::NoteTunnelField(const FieldInfo& field, FieldValue written) {
  if (field.id == Field::kTunDst || field.id == Field::kTunIpv6Dst) now_.tunnel_remote = field.id;
  if (!now_.hidden || field.Get(*now_.hidden) == 0) return;
  MetadataKey hidden = *now_.hidden;
  field.Set(hidden, field.Get(hidden) & ~written);
  now_.hidden = Boxed(hidden);
}

void TranslationContext::Translate(Field id, FieldValue value, uint16_t zone) {
  const FieldInfo& field = Describe(id);
  now_.translated_in = zone;
  if (field.Get(now_.actual) != value) Change(field, value, field.AllOnes());
}

FlowKey TranslationContext::TupleBits() {
  using enum Field;
  static const FlowKey kIpv4 = Describe(kIpv4Src).Mask() | Describe(kIpv4Dst).Mask();
  static const FlowKey kIpv6 = Describe(kIpv6Src).Mask() | Describe(kIpv6Dst).Mask();
  FlowKey bits = Meets(now_.actual, Prerequisite::kIpv6) ? kIpv6 : kIpv4;
  // Whether it has ports matters only once something has been written in their place.
  const FlowKey touched = now_.written | applied_;
  if ((touched.tp_src | touched.tp_dst) != 0) consulted.ip_proto = 0xff;
  if (Meets(now_.actual, Prerequisite::kPorts)) bits.tp_src = bits.tp_dst = 0xffff;
  return bits;
}

// That stage's tuple includes what was written before.
void TranslationContext::TranslateAs(uint8_t depth, uint16_t zone) {
  now_.written &= ~TupleBits();
  now_.actual_from = depth;
  now_.translated_in = zone;
  ShowTuple(depth, now_.written, now_.actual);
}

// Without a real packet only the key's tuple is known, and then no other may be consulted.
void TranslationContext::ShowTuple(uint8_t depth, const FlowKey& written, FlowKey& key) const {
  if (depth == 0) return;
  ft_tuple of_key;
  ft_tuple_of(&packet_.key, 0, &of_key);
  FlowKey shown = key;
  ft_show_tuple(packet_.runner != nullptr ? &packet_.runner->TupleAt(depth) : &of_key, &shown);
  key.Assign(shown, ~written);
}

void TranslationContext::SetConnection(uint32_t state, uint16_t zone, uint8_t depth) {
  MetadataKey bits = DetailBits();
  bits.dp_hash = 0;
  now_.metadata &= ~bits;
  now_.unknown.Assign(depth != 0 ? bits : MetadataKey(), bits);
  now_.marks_from = depth;
  now_.metadata.ct_state = htonl(state);
  now_.metadata.ct_zone = htons(zone);
  if (depth != 0 && KeyHasMark()) now_.metadata.ct_mark = key_mark_;
}

void TranslationContext::SetHashFrom(uint8_t depth) {
  now_.metadata.dp_hash = 0;
  now_.unknown.dp_hash = depth != 0 ? UINT32_MAX : 0;
  now_.hash_from = depth;
}

void TranslationContext::Reveal(const MetadataKey& values, const MetadataKey& bits) {
  now_.metadata.Assign(values, bits & now_.unknown);
  now_.unknown &= ~bits;
}

void TranslationContext::Reparse() {
  now_.overwritten = now_.written;
  now_.seen_from = now_.actual_from;
  const FlowKey before = std::exchange(now_.seen, now_.actual);
  if ((before.ip_frag & FT_FRAG_LATER) == 0 || now_.follows_first) return;
  now_.seen.ip_proto = before.ip_proto;
  now_.seen.tcp_flags = before.tcp_flags;
  now_.seen.tp_src = now_.seen.tp_dst = 0;
}

void TranslationContext::Change(const FieldInfo& field, FieldValue value, FieldValue mask) {
  field.Set(now_.actual, value);
  const FlowKey bits = field.Place(mask);
  now_.written |= bits;
  dirty_ |= bits;
}

void TranslationContext::PushVlan(uint16_t tpid) {
  TakeOverVlans();
  for (FlowKey* key : {&now_.actual, &now_.seen}) {
    key->vlan_tci[1] = std::exchange(key->vlan_tci[0], htons(FT_VLAN_PRESENT));
    key->vlan_8021ad[1] = std::exchange(key->vlan_8021ad[0], tpid == ETH_P_8021AD);
  }
}

void TranslationContext::PopVlan() {
  TakeOverVlans();
  for (FlowKey* key : {&now_.actual, &now_.seen}) {
    key->vlan_tci[0] = std::exchange(key->vlan_tci[1], 0);
    key->vlan_8021ad[0] = std::exchange(key->vlan_8021ad[1], 0);
  }
}

// Tags move between the key's two slots, so a flow that changes any is specific to both.
void TranslationContext::TakeOverVlans() {
  Consult(VlanBits());
  now_.written |= VlanBits();
  now_.overwritten |= VlanBits();
}

void TranslationContext::Restore(Headers saved) {
  const FlowKey undone = now_.actual ^ saved.actual;
  if (now_.actual_from != saved.actual_from || (undone & saved.written).Any())
    dirty_ |= saved.written;
  now_ = std::move(saved);
}

bool TranslationContext::HasRetagged() const {
  return arrived_ && std::ranges::any_of(steps, Retags);
}

void TranslationContext::ConsultForSteps() {
  if (HasRetagged()) consulted |= VlanBits();
  for (const Step& step : steps) {
    if (step.edit && (step.edit->mask.tp_src | step.edit->mask.tp_dst) != 0)
      consulted.ip_proto = 0xff;
  }
}

TranslationContext::Headers TranslationContext::Freeze(Headers headers) {
  const FlowKey port = Describe(Field::kInPort).Mask();
  headers.actual &= headers.written | port;
  headers.seen &= headers.overwritten | port;
  headers.metadata &= ~(headers.unknown | FromThePacket(headers));
  headers.icmp_body.clear();
  return headers;
}

TranslationContext::Frozen TranslationContext::Freeze() const {
  return {
      .now = Freeze(now_),
      .steps = steps,
      .dirty = dirty_,
      .applied = applied_,
      .sent_tags = std::ranges::any_of(steps, Retags) ? std::optional(sent_tags_) : std::nullopt,
      .sent_from = sent_from_,
      .longest = longest};
}

void TranslationContext::Thaw(const Frozen& frozen, const ft_operation& operation,
                              const FlowKey& key) {
  const bool shows_nat = operation.shows_nat != 0 && (key.outcome & FT_CT_NAT) != 0;
  key_from_ = shows_nat ? operation.depth : operation.key_from;
  key_marks_from_ = operation.marks_from;
  key_mark_ = key.ct_mark;
  consulted.outcome = UINT32_MAX;
  arrived_ = now_;
  now_ = Thaw(frozen.now);
  steps = frozen.steps;
  dirty_ = frozen.dirty;
  applied_ = frozen.applied;
  sent_tags_ = frozen.sent_tags.value_or(sent_tags_);
  sent_from_ = frozen.sent_from;
  longest = frozen.longest;
}

TranslationContext::Headers TranslationContext::Thaw(const Headers& frozen) const {
  const FlowKey port = Describe(Field::kInPort).Mask();
  Headers headers = frozen;
  headers.actual.Assign(arrived_->actual, ~(frozen.written | port));
  headers.seen.Assign(arrived_->seen, ~(frozen.overwritten | port));
  ShowTuple(frozen.actual_from, frozen.written, headers.actual);
  ShowTuple(frozen.seen_from, frozen.overwritten, headers.seen);
  headers.metadata.Assign(arrived_->metadata, FromThePacket(frozen));
  if (frozen.marks_from != 0 && frozen.marks_from == key_marks_from_)
    headers.metadata.ct_mark = key_mark_;
  headers.icmp_body = arrived_->icmp_body;
  return headers;
}

void TranslationContext::AddStep(Step step) {
  // What a clone has overwritten and sent must be put back, so the flow must know what it was.
  const FlowKey wanted = now_.written & InPlaceBits();
  if (now_.actual_from != sent_from_ ||
      (now_.actual_from != key_from_ && (applied_ & ~wanted & TupleBits()).Any())) {
    step.tuple_from = sent_from_ = now_.actual_from;
    applied_ &= ~TupleBits();
  }
  if (now_.written.vlan_tci[0] != 0 || HasRetagged()) consulted |= VlanBits();
  const FlowKey stale = applied_ & ~wanted;
  consulted |= stale;
  if ((stale.tp_src | stale.tp_dst) != 0 && LacksPorts())
    uncacheable = "it restores a later fragment's ports";

  Edit edit;
  edit.mask = (wanted & (dirty_ | ~applied_)) | stale;
  edit.value = now_.actual & edit.mask;
  const Tags tags = TagsOf(now_.actual);
  const auto [old_tags, new_tags] = std::ranges::mismatch(sent_tags_, tags);
  edit.vlan_pops = sent_tags_.end() - old_tags;
  edit.vlan_pushes.assign(new_tags, tags.end());
  if (now_.icmp_body != sent_body_) edit.icmp_body = sent_body_ = now_.icmp_body;
  edit.ttl_change = std::exchange(sent_lowered_, now_.ttl_lowered) - now_.ttl_lowered;

  applied_ = wanted;
  dirty_ = {};
  sent_tags_ = tags;
  if (!edit.Empty()) step.edit = std::make_shared<Edit>(std::move(edit));
  if (step.target == Step::Target::kPort) step.queue = now_.queue;
  step.observes |= now_.observing;
  step.behind_meter =
      step.target == Step::Target::kPort && std::ranges::any_of(steps, &Step::IsOpenMeter);
  steps.push_back(std::move(step));
}

}  // namespace flowtier
