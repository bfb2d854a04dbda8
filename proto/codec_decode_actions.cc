// From the API's actions to the datapath's.

#include <linux/if_ether.h>

#include "proto/codec_parts.h"

namespace flowtier {
namespace {

absl::StatusOr<Action> DecodeController(const v1::Action::Controller& message) {
  action::Controller controller = {
      .userdata = message.userdata(), .pause = message.pause(), .meter = message.meter_id()};
  ASSIGN_OR_RETURN(controller.id, Narrow<uint16_t>("controller_id", message.controller_id()));
  if (message.has_max_length()) {
    ASSIGN_OR_RETURN(controller.max_length, Narrow<uint16_t>("max_length", message.max_length()));
  }
  if (!v1::PacketInReason_IsValid(message.reason())) {
    return Invalid("unknown reason ", message.reason());
  }
  if (message.reason() != v1::PACKET_IN_REASON_UNSPECIFIED) {
    controller.reason = static_cast<action::PacketInReason>(message.reason());
  }
  return controller;
}

absl::StatusOr<Action> DecodeResubmit(const v1::Action::Resubmit& message, PortResolver resolve) {
  action::Resubmit resubmit;
  if (message.has_in_port()) {
    ASSIGN_OR_RETURN(resubmit.in_port, DecodePort(message.in_port(), resolve));
  }
  if (message.has_table()) {
    ASSIGN_OR_RETURN(resubmit.table, Narrow<uint8_t>("table", message.table(), kMaxTable));
  }
  return resubmit;
}

absl::StatusOr<action::Nat> DecodeNat(const v1::Action::Nat& message) {
  if (!v1::Action::Nat::Side_IsValid(message.side()))
    return Invalid("unknown side ", message.side());
  const std::string& first = message.first_address();
  const std::string& last = message.last_address().empty() ? first : message.last_address();
  if ((!first.empty() && first.size() != 4 && first.size() != 16) || last.size() != first.size()) {
    return Invalid("both addresses must have 4 bytes, or both 16");
  }
  action::Nat nat = {.side = static_cast<action::Nat::Side>(message.side()),
                     .random = message.random(),
                     .persistent = message.persistent(),
                     .hash = message.hash(),
                     .first_address = DecodeAddress(first),
                     .last_address = DecodeAddress(last)};
  nat.ipv6 = first.size() == 16 && nat.last_address != 0;
  ASSIGN_OR_RETURN(nat.first_port, Narrow<uint16_t>("first_port", message.first_port()));
  ASSIGN_OR_RETURN(nat.last_port, Narrow<uint16_t>("last_port", message.last_port()));
  if (nat.last_port == 0) nat.last_port = nat.first_port;
  return nat;
}

absl::StatusOr<Action> DecodeCt(const v1::Action::Ct& message, PortResolver resolve) {
  action::Ct ct = {.commit = message.commit(), .force = message.force()};
  if (message.has_table()) {
    ASSIGN_OR_RETURN(ct.table, Narrow<uint8_t>("table", message.table(), kMaxTable));
  }
  ASSIGN_OR_RETURN(ct.zone, Narrow<uint16_t>("zone", message.zone()));
  if (message.has_zone_field()) {
    ASSIGN_OR_RETURN(ct.zone_field, At("zone_field", DecodeSlice(message.zone_field())));
  }
  if (message.has_nat()) {
    ASSIGN_OR_RETURN(const action::Nat nat, At("nat", DecodeNat(message.nat())));
    ct.nat = Boxed(nat);
  }
  ASSIGN_OR_RETURN(ct.exec, At("exec", DecodeActions(message.exec(), resolve)));
  return ct;
}

absl::StatusOr<action::Learn::Part> DecodePart(const v1::Action::Learn::Part& message,
                                               PortResolver resolve) {
  using Message = v1::Action::Learn::Part;
  if (message.kind() == Message::KIND_UNSPECIFIED || !Message::Kind_IsValid(message.kind())) {
    return Invalid("its kind is not set, or unknown");
  }
  action::Learn::Part part = {static_cast<action::Learn::Part::Kind>(message.kind())};
  if (message.has_from()) {
    ASSIGN_OR_RETURN(part.from, At("from", DecodeSlice(message.from())));
  }
  if (message.kind() == Message::KIND_OUTPUT) {
    if (message.has_to()) return Invalid("an output has no `to`");
    return part;
  }
  ASSIGN_OR_RETURN(part.to, At("to", DecodeSlice(message.to())));
  if (!part.from) {
    ASSIGN_OR_RETURN(part.value, At("value", DecodeValue(message.value(), Describe(part.to.field),
                                                         part.to.width, resolve)));
  }
  return part;
}

absl::StatusOr<Action> DecodeLearn(const v1::Action::Learn& message, PortResolver resolve) {
  action::Learn learn = {.cookie = message.cookie(),
                         .limit = message.limit(),
                         .delete_learned = message.delete_learned()};
  if (message.has_table()) {
    ASSIGN_OR_RETURN(learn.table, Narrow<uint8_t>("table", message.table(), kMaxTable));
  }
  if (message.has_priority()) {
    ASSIGN_OR_RETURN(learn.priority, Narrow<uint16_t>("priority", message.priority()));
  }
  ASSIGN_OR_RETURN(learn.idle_timeout, Narrow<uint16_t>("idle_timeout", message.idle_timeout()));
  ASSIGN_OR_RETURN(learn.hard_timeout, Narrow<uint16_t>("hard_timeout", message.hard_timeout()));
  if (message.has_result()) {
    ASSIGN_OR_RETURN(learn.result, At("result", DecodeSlice(message.result())));
  }
  for (const v1::Action::Learn::Part& each : message.parts()) {
    const absl::StatusOr<action::Learn::Part> part = DecodePart(each, resolve);
    if (!part.ok()) return AtIndex("parts", learn.parts.size(), part.status());
    learn.parts.push_back(*part);
  }
  return learn;
}

absl::StatusOr<Action> DecodeSetField(const v1::Action::SetField& message, PortResolver resolve) {
  ASSIGN_OR_RETURN(const FieldBits bits, DecodeBits(message.bits(), resolve));
  if (!v1::Action::SetField::Spelling_IsValid(message.spelling()))
    return Invalid("unknown spelling ", message.spelling());
  return action::SetField{bits, message.if_present(),
                          static_cast<action::SetField::Spelling>(message.spelling())};
}

absl::StatusOr<Action> DecodeCheckLength(const v1::Action::CheckLength& message) {
  ASSIGN_OR_RETURN(const uint16_t length, Narrow<uint16_t>("length", message.length()));
  ASSIGN_OR_RETURN(const Slice result, At("result", DecodeSlice(message.result())));
  return action::CheckLength{length, result};
}

absl::StatusOr<Action> DecodeSample(const v1::Action::Sample& message) {
  ASSIGN_OR_RETURN(const uint16_t chance, Narrow<uint16_t>("probability", message.probability()));
  return action::Sample{chance, message.export_id(), message.observation_domain(),
                        message.observation_point()};
}

absl::StatusOr<Action> DecodeBundle(const v1::Action::Bundle& message, PortResolver resolve) {
  action::Bundle bundle;
  for (const v1::PortRef& member : message.members()) {
    ASSIGN_OR_RETURN(bundle.members.emplace_back(), At("members", DecodePort(member, resolve)));
  }
  if (message.has_to()) {
    ASSIGN_OR_RETURN(bundle.to, At("to", DecodeSlice(message.to())));
  }
  ASSIGN_OR_RETURN(bundle.hash_fields, Narrow<uint16_t>("hash_fields", message.hash_fields()));
  ASSIGN_OR_RETURN(bundle.hash_basis, Narrow<uint16_t>("hash_basis", message.hash_basis()));
  return bundle;
}

absl::StatusOr<Action> DecodeAction(const v1::Action& message, PortResolver resolve) {
  switch (message.kind_case()) {
    case v1::Action::kOutput: {
      ASSIGN_OR_RETURN(const PortNumber port, DecodePort(message.output().port(), resolve));
      return action::Output{port};
    }
    case v1::Action::kInPort:
      return action::InPort{};
    case v1::Action::kFlood:
      return action::Flood{};
    case v1::Action::kAll:
      return action::All{};
    case v1::Action::kHost:
      return action::Host{};
    case v1::Action::kController:
      return DecodeController(message.controller());
    case v1::Action::kGotoTable: {
      ASSIGN_OR_RETURN(const uint8_t table,
                       Narrow<uint8_t>("table", message.goto_table().table(), kMaxTable));
      return action::GotoTable{table};
    }
    case v1::Action::kSetField:
      return DecodeSetField(message.set_field(), resolve);
    case v1::Action::kDecTtl:
      return action::DecTtl{};
    case v1::Action::kPushVlan: {
      ASSIGN_OR_RETURN(const uint16_t tpid,
                       Narrow<uint16_t>("eth_type", message.push_vlan().eth_type()));
      return action::PushVlan{tpid != 0 ? tpid : uint16_t{ETH_P_8021Q}};
    }
    case v1::Action::kPopVlan:
      return action::PopVlan{};
    case v1::Action::kResubmit:
      return DecodeResubmit(message.resubmit(), resolve);
    case v1::Action::kMove: {
      ASSIGN_OR_RETURN(const Slice from, At("from", DecodeSlice(message.move().from())));
      ASSIGN_OR_RETURN(const Slice to, At("to", DecodeSlice(message.move().to())));
      return action::Move{from, to};
    }
    case v1::Action::kOutputField: {
      ASSIGN_OR_RETURN(const Slice from, At("from", DecodeSlice(message.output_field().from())));
      return action::OutputField{from};
    }
    case v1::Action::kClone: {
      ASSIGN_OR_RETURN(Actions actions, DecodeActions(message.clone().actions(), resolve));
      return action::Clone{std::move(actions)};
    }
    case v1::Action::kConjunction: {
      ASSIGN_OR_RETURN(const uint8_t clause,
                       Narrow<uint8_t>("clause", message.conjunction().clause()));
      ASSIGN_OR_RETURN(const uint8_t clauses,
                       Narrow<uint8_t>("clauses", message.conjunction().clauses()));
      return action::Conjunction{message.conjunction().id(), clause, clauses};
    }
    case v1::Action::kNormal:
      return action::Normal{};
    case v1::Action::kGroup:
      return action::Group{message.group().id()};
    case v1::Action::kMeter:
      return action::Meter{message.meter().id()};
    case v1::Action::kCt:
      return DecodeCt(message.ct(), resolve);
    case v1::Action::kCtClear:
      return action::CtClear{};
    case v1::Action::kLearn:
      return DecodeLearn(message.learn(), resolve);
    case v1::Action::kPush: {
      ASSIGN_OR_RETURN(const Slice from, At("from", DecodeSlice(message.push().from())));
      return action::Push{from};
    }
    case v1::Action::kPop: {
      ASSIGN_OR_RETURN(const Slice to, At("to", DecodeSlice(message.pop().to())));
      return action::Pop{to};
    }
    case v1::Action::kNote:
      return action::Note{message.note().bytes()};
    case v1::Action::kCheckLength:
      return DecodeCheckLength(message.check_length());
    case v1::Action::kSample:
      return DecodeSample(message.sample());
    case v1::Action::kSetQueue:
      return action::SetQueue{message.set_queue().id()};
    case v1::Action::kPopQueue:
      return action::PopQueue{};
    case v1::Action::kBundle:
      return DecodeBundle(message.bundle(), resolve);
    case v1::Action::kWriteActions: {
      ASSIGN_OR_RETURN(Actions actions, DecodeActions(message.write_actions().actions(), resolve));
      return action::WriteActions{std::move(actions)};
    }
    case v1::Action::kClearActions:
      return action::ClearActions{};
    case v1::Action::KIND_NOT_SET:
      break;
  }
  return Invalid("the action's kind is not set");
}

}  // namespace

absl::StatusOr<Actions> DecodeActions(const ActionMessages& actions, PortResolver resolve) {
  Actions result;
  result.reserve(actions.size());
  for (const v1::Action& message : actions) {
    absl::StatusOr<Action> step = DecodeAction(message, resolve);
    if (!step.ok()) return AtIndex("actions", result.size(), step.status());
    result.push_back(*std::move(step));
  }
  return result;
}

}  // namespace flowtier
