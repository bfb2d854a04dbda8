// From the datapath's types to the API's messages.

#include <string>
#include <variant>

#include "proto/codec_parts.h"

namespace flowtier {
namespace {

static_assert(AllFields().size() == v1::Field_MAX,
              "each row of the field table needs a value of Field in rule.proto");

void EncodeValue(const FieldInfo& field, FieldValue value, v1::Value& message) {
  if (field.bits <= 64) return message.set_number(static_cast<uint64_t>(value));
  message.set_bytes(EncodeAddress(value, field.bits / 8));
}

void EncodeSlice(Slice slice, v1::FieldRef& message) {
  message.set_field(EncodeField(slice.field));
  message.set_offset(slice.offset);
  if (slice != Slice::Whole(slice.field)) message.set_width(slice.width);
}

void EncodeNat(const action::Nat& nat, v1::Action::Nat& message) {
  message.set_side(static_cast<v1::Action::Nat::Side>(nat.side));
  if (nat.first_address != 0) {
    message.set_first_address(EncodeAddress(nat.first_address, nat.ipv6 ? 16 : 4));
    message.set_last_address(EncodeAddress(nat.last_address, nat.ipv6 ? 16 : 4));
  }
  message.set_first_port(nat.first_port);
  message.set_last_port(nat.last_port);
  message.set_random(nat.random);
  message.set_persistent(nat.persistent);
  message.set_hash(nat.hash);
}

struct ActionEncoder {
  v1::Action& message;

  void operator()(action::Output output) const {
    message.mutable_output()->mutable_port()->set_number(Raw(output.port));
  }
  void operator()(action::InPort /*action*/) const { message.mutable_in_port(); }
  void operator()(action::Flood /*action*/) const { message.mutable_flood(); }
  void operator()(action::All /*action*/) const { message.mutable_all(); }
  void operator()(action::Host /*action*/) const { message.mutable_host(); }
  void operator()(action::DecTtl /*action*/) const { message.mutable_dec_ttl(); }
  void operator()(action::PopVlan /*action*/) const { message.mutable_pop_vlan(); }
  void operator()(action::PushVlan push) const {
    message.mutable_push_vlan()->set_eth_type(push.tpid);
  }
  void operator()(action::GotoTable go) const { message.mutable_goto_table()->set_table(go.table); }

  void operator()(const action::Controller& controller) const {
    v1::Action::Controller& out = *message.mutable_controller();
    out.set_controller_id(controller.id);
    if (controller.max_length != UINT16_MAX) out.set_max_length(controller.max_length);
    out.set_reason(static_cast<v1::PacketInReason>(controller.reason));
    out.set_userdata(controller.userdata);
    out.set_pause(controller.pause);
    out.set_meter_id(controller.meter);
  }

  void operator()(const action::SetField& set) const {
    v1::Action::SetField& out = *message.mutable_set_field();
    EncodeBits(set.bits, *out.mutable_bits());
    out.set_if_present(set.if_present);
    out.set_spelling(static_cast<v1::Action::SetField::Spelling>(set.spelling));
  }

  void operator()(action::Push push) const {
    EncodeSlice(push.from, *message.mutable_push()->mutable_from());
  }
  void operator()(action::Pop pop) const {
    EncodeSlice(pop.to, *message.mutable_pop()->mutable_to());
  }
  void operator()(const action::Note& note) const { message.mutable_note()->set_bytes(note.bytes); }
  void operator()(action::SetQueue queue) const { message.mutable_set_queue()->set_id(queue.id); }
  void operator()(action::PopQueue /*action*/) const { message.mutable_pop_queue(); }
  void operator()(action::ClearActions /*action*/) const { message.mutable_clear_actions(); }
  void operator()(const action::WriteActions& write) const {
    *message.mutable_write_actions()->mutable_actions() = EncodeActions(write.actions);
  }

  void operator()(action::Sample sample) const {
    v1::Action::Sample& out = *message.mutable_sample();
    out.set_probability(sample.probability);
    out.set_export_id(sample.export_id);
    out.set_observation_domain(sample.observation_domain);
    out.set_observation_point(sample.observation_point);
  }

  void operator()(action::CheckLength check) const {
    message.mutable_check_length()->set_length(check.length);
    EncodeSlice(check.result, *message.mutable_check_length()->mutable_result());
  }

  void operator()(const action::Bundle& bundle) const {
    v1::Action::Bundle& out = *message.mutable_bundle();
    for (const PortNumber member : bundle.members) out.add_members()->set_number(Raw(member));
    if (bundle.to) EncodeSlice(*bundle.to, *out.mutable_to());
    out.set_hash_fields(bundle.hash_fields);
    out.set_hash_basis(bundle.hash_basis);
  }

  void operator()(action::Normal /*action*/) const { message.mutable_normal(); }
  void operator()(action::CtClear /*action*/) const { message.mutable_ct_clear(); }
  void operator()(action::Group group) const { message.mutable_group()->set_id(group.id); }
  void operator()(action::Meter meter) const { message.mutable_meter()->set_id(meter.id); }
  void operator()(action::OutputField output) const {
    EncodeSlice(output.from, *message.mutable_output_field()->mutable_from());
  }
  void operator()(const action::Clone& clone) const {
    *message.mutable_clone()->mutable_actions() = EncodeActions(clone.actions);
  }

  void operator()(action::Resubmit resubmit) const {
    v1::Action::Resubmit& out = *message.mutable_resubmit();
    if (resubmit.in_port) out.mutable_in_port()->set_number(Raw(*resubmit.in_port));
    if (resubmit.table) out.set_table(*resubmit.table);
  }

  void operator()(action::Move move) const {
    EncodeSlice(move.from, *message.mutable_move()->mutable_from());
    EncodeSlice(move.to, *message.mutable_move()->mutable_to());
  }

  void operator()(action::Conjunction conjunction) const {
    v1::Action::Conjunction& out = *message.mutable_conjunction();
    out.set_id(conjunction.id);
    out.set_clause(conjunction.clause);
    out.set_clauses(conjunction.clauses);
  }

  void operator()(const action::Ct& ct) const {
    v1::Action::Ct& out = *message.mutable_ct();
    out.set_commit(ct.commit);
    out.set_force(ct.force);
    if (ct.table) out.set_table(*ct.table);
    ct.zone_field ? EncodeSlice(*ct.zone_field, *out.mutable_zone_field()) : out.set_zone(ct.zone);
    if (ct.nat) EncodeNat(*ct.nat, *out.mutable_nat());
    *out.mutable_exec() = EncodeActions(ct.exec);
  }

  void operator()(const action::Learn& learn) const {
    v1::Action::Learn& out = *message.mutable_learn();
    out.set_table(learn.table);
    out.set_priority(learn.priority);
    out.set_cookie(learn.cookie);
    out.set_idle_timeout(learn.idle_timeout);
    out.set_hard_timeout(learn.hard_timeout);
    out.set_limit(learn.limit);
    out.set_delete_learned(learn.delete_learned);
    if (learn.result) EncodeSlice(*learn.result, *out.mutable_result());
    for (const auto& [kind, to, from, value] : learn.parts) {
      v1::Action::Learn::Part& part = *out.add_parts();
      part.set_kind(static_cast<v1::Action::Learn::Part::Kind>(kind));
      if (kind != action::Learn::Part::Kind::kOutput) EncodeSlice(to, *part.mutable_to());
      from ? EncodeSlice(*from, *part.mutable_from())
           : EncodeValue(Describe(to.field), value, *part.mutable_value());
    }
  }
};

void AddMatch(const Match& match, v1::Match& message) {
  for (const FieldBits& term : match.Terms()) EncodeBits(term, *message.add_fields());
}

void AddActions(const Actions& actions, ActionMessages& messages) {
  for (const Action& step : actions) std::visit(ActionEncoder{*messages.Add()}, step);
}

}  // namespace

std::string EncodeAddress(FieldValue value, int bytes) {
  std::string encoded;
  for (int shift = 8 * (bytes - 1); shift >= 0; shift -= 8)
    encoded.push_back(static_cast<char>(value >> shift));
  return encoded;
}

void EncodeBits(const FieldBits& bits, v1::FieldBits& message) {
  const FieldInfo& field = Describe(bits.field);
  message.mutable_field()->set_field(EncodeField(field.id));
  EncodeValue(field, bits.value, *message.mutable_value());
  if (bits.mask != field.AllOnes()) EncodeValue(field, bits.mask, *message.mutable_mask());
}

v1::Match EncodeMatch(const Match& match) {
  v1::Match message;
  AddMatch(match, message);
  return message;
}

ActionMessages EncodeActions(const Actions& actions) {
  ActionMessages messages;
  AddActions(actions, messages);
  return messages;
}

void EncodeRule(const RuleSpec& rule, v1::Rule& message) {
  message.set_table(rule.table);
  message.set_priority(rule.priority);
  AddMatch(rule.match, *message.mutable_match());
  AddActions(rule.actions, *message.mutable_actions());
  message.set_cookie(rule.cookie);
  message.set_idle_timeout(rule.idle_timeout);
  message.set_hard_timeout(rule.hard_timeout);
  message.set_openflow_flags(rule.openflow_flags);
  message.set_importance(rule.importance);
  if (rule.pin) message.set_pin(static_cast<v1::Tier>(*rule.pin));
}

v1::Rule EncodeRule(const RuleSpec& rule) {
  v1::Rule message;
  EncodeRule(rule, message);
  return message;
}

v1::RuleSelector EncodeSelector(const RuleFilter& filter) {
  v1::RuleSelector message;
  if (filter.table) message.set_table(*filter.table);
  if (filter.priority) message.set_priority(*filter.priority);
  *message.mutable_match() = EncodeMatch(filter.match);
  message.set_strict(filter.strict);
  message.set_cookie(filter.cookie);
  message.set_cookie_mask(filter.cookie_mask);
  if (filter.out_port) message.mutable_out_port()->set_number(Raw(*filter.out_port));
  return message;
}

}  // namespace flowtier
