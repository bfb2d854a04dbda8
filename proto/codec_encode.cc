// From the datapath's types to the API's messages.

#include <string>
#include <variant>

#include "proto/codec.h"

namespace flowtier {
namespace {

void EncodeValue(const FieldInfo& field, FieldValue value, v1::Value& message) {
  if (field.bits <= 64) return message.set_number(static_cast<uint64_t>(value));
  std::string& bytes = *message.mutable_bytes();
  for (int shift = field.bits - 8; shift >= 0; shift -= 8) {
    bytes.push_back(static_cast<char>(value >> shift));
  }
}

void EncodeBits(const FieldBits& bits, v1::FieldBits& message) {
  const FieldInfo& field = Describe(bits.field);
  message.mutable_field()->set_field(static_cast<v1::Field>(field.id));
  EncodeValue(field, bits.value, *message.mutable_value());
  if (bits.mask != field.AllOnes()) EncodeValue(field, bits.mask, *message.mutable_mask());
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
  }

  void operator()(const action::SetField& set) const {
    EncodeBits(set.bits, *message.mutable_set_field()->mutable_bits());
    message.mutable_set_field()->set_if_present(set.if_present);
  }
};

void AddMatch(const Match& match, v1::Match& message) {
  for (const FieldBits& term : match.Terms()) EncodeBits(term, *message.add_fields());
}

void AddActions(const Actions& actions, ActionMessages& messages) {
  for (const Action& step : actions) std::visit(ActionEncoder{*messages.Add()}, step);
}

}  // namespace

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
