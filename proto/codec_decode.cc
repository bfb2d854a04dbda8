// From the API's messages to the datapath's types.

#include <linux/if_ether.h>

#include <limits>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "datapath/status_macros.h"
#include "proto/codec.h"

namespace flowtier {
namespace {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

template <typename T>
absl::StatusOr<T> At(const char* place, absl::StatusOr<T> result) {
  if (!result.ok()) return WithContext(result.status(), place);
  return result;
}

absl::Status AtIndex(const char* list, size_t index, const absl::Status& status) {
  return WithContext(status, absl::StrCat(list, "[", index, "]"));
}

template <typename Integer>
absl::StatusOr<Integer> Narrow(const char* name, uint32_t value,
                               Integer max = std::numeric_limits<Integer>::max()) {
  if (value > max) return Invalid(name, " ", value, " is out of range: the largest is ", max);
  return static_cast<Integer>(value);
}

absl::StatusOr<PortNumber> Resolve(absl::string_view name, PortResolver resolve) {
  if (const std::optional<PortNumber> number = resolve(name)) return *number;
  constexpr size_t kLongestShown = 64;  // The message must fit in a trailer.
  return absl::NotFoundError(absl::StrCat("the bridge has no port named '",
                                          absl::CHexEscape(name.substr(0, kLongestShown)), "'"));
}

// A value for `width` bits of `field`.
absl::StatusOr<FieldValue> DecodeValue(const v1::Value& message, const FieldInfo& field,
                                       uint32_t width, PortResolver resolve) {
  const auto too_wide = [&] {
    return Invalid("it is out of range for ", width, " bits of ", field.name);
  };
  FieldValue value = 0;
  switch (message.kind_case()) {
    case v1::Value::kNumber:
      value = message.number();
      break;
    case v1::Value::kBytes:
      if (message.bytes().empty()) return Invalid("it has no bytes");
      for (const uint8_t byte : message.bytes()) {
        if (value >> 120 != 0) return too_wide();
        value = value << 8 | byte;
      }
      break;
    case v1::Value::kPortName: {
      if (field.format != Format::kPort) return Invalid(field.name, " does not take a port's name");
      ASSIGN_OR_RETURN(const PortNumber port, Resolve(message.port_name(), resolve));
      value = Raw(port);
      break;
    }
    case v1::Value::KIND_NOT_SET:
      return Invalid("it is not set");
  }
  if (value >> (width - 1) > 1) return too_wide();
  return value;
}

absl::StatusOr<FieldBits> DecodeBits(const v1::FieldBits& message, PortResolver resolve) {
  const v1::FieldRef& ref = message.field();
  if (ref.field() == v1::FIELD_UNSPECIFIED) return Invalid("the field is not set");
  if (static_cast<size_t>(ref.field()) > AllFields().size()) {
    return Invalid("unknown field ", ref.field());
  }
  const FieldInfo& field = Describe(static_cast<Field>(ref.field()));
  if (ref.offset() >= field.bits || ref.width() > field.bits - ref.offset()) {
    return Invalid("offset ", ref.offset(), " and width ", ref.width(), " reach outside ",
                   field.name, ", which has ", field.bits, " bits");
  }
  const uint32_t width = ref.width() != 0 ? ref.width() : field.bits - ref.offset();
  ASSIGN_OR_RETURN(const FieldValue value,
                   At("value", DecodeValue(message.value(), field, width, resolve)));
  FieldValue mask = field.AllOnes() >> (field.bits - width);
  if (message.has_mask()) {
    if (message.mask().has_port_name()) return Invalid("mask: it cannot be a port's name");
    ASSIGN_OR_RETURN(mask, At("mask", DecodeValue(message.mask(), field, width, resolve)));
  }
  return FieldBits{field.id, (value & mask) << ref.offset(), mask << ref.offset()};
}

using Terms = absl::InlinedVector<FieldBits, 12>;

absl::StatusOr<Terms> DecodeTerms(const v1::Match& match, PortResolver resolve) {
  Terms terms;
  for (const v1::FieldBits& message : match.fields()) {
    const absl::StatusOr<FieldBits> term = DecodeBits(message, resolve);
    if (!term.ok()) return AtIndex("match.fields", terms.size(), term.status());
    terms.push_back(*term);
  }
  return terms;
}

absl::StatusOr<Action> DecodeController(const v1::Action::Controller& message) {
  action::Controller controller = {.userdata = message.userdata()};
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
    case v1::Action::kSetField: {
      ASSIGN_OR_RETURN(const FieldBits bits, DecodeBits(message.set_field().bits(), resolve));
      return action::SetField{bits, message.set_field().if_present()};
    }
    case v1::Action::kDecTtl:
      return action::DecTtl{};
    case v1::Action::kPushVlan: {
      ASSIGN_OR_RETURN(const uint16_t tpid,
                       Narrow<uint16_t>("eth_type", message.push_vlan().eth_type()));
      return action::PushVlan{tpid != 0 ? tpid : uint16_t{ETH_P_8021Q}};
    }
    case v1::Action::kPopVlan:
      return action::PopVlan{};
    case v1::Action::KIND_NOT_SET:
      break;
  }
  return Invalid("the action's kind is not set");
}

}  // namespace

absl::StatusOr<PortNumber> DecodePort(const v1::PortRef& port, PortResolver resolve) {
  if (port.has_name()) return Resolve(port.name(), resolve);
  if (!port.has_number()) return Invalid("the port has neither a number nor a name");
  if (port.number() == Raw(kLocalPort)) return kLocalPort;
  ASSIGN_OR_RETURN(const uint16_t number, Narrow("port", port.number(), Raw(kMaxPortNumber)));
  return PortNumber{number};
}

absl::StatusOr<Match> DecodeMatch(const v1::Match& match, PortResolver resolve) {
  ASSIGN_OR_RETURN(const Terms terms, DecodeTerms(match, resolve));
  size_t bad_term = 0;
  absl::StatusOr<Match> result = Match::FromTerms(terms, &bad_term);
  if (!result.ok()) return AtIndex("match.fields", bad_term, result.status());
  return result;
}

absl::StatusOr<Match> DecodeFlowMatch(const v1::Match& match) {
  const auto no_names = [](absl::string_view) { return std::optional<PortNumber>(); };
  ASSIGN_OR_RETURN(const Terms terms, DecodeTerms(match, no_names));
  Match result;
  for (const FieldBits& term : terms) {
    result.value |= Describe(term.field).Place(term.value);
    result.mask |= Describe(term.field).Place(term.mask);
  }
  return result;
}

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

absl::StatusOr<RuleSpec> DecodeRule(const v1::Rule& rule, PortResolver resolve) {
  RuleSpec spec = {.cookie = rule.cookie()};
  ASSIGN_OR_RETURN(spec.table, Narrow<uint8_t>("table", rule.table(), kMaxTable));
  if (rule.has_priority()) {
    ASSIGN_OR_RETURN(spec.priority, Narrow<uint16_t>("priority", rule.priority()));
  }
  ASSIGN_OR_RETURN(spec.idle_timeout, Narrow<uint16_t>("idle_timeout", rule.idle_timeout()));
  ASSIGN_OR_RETURN(spec.hard_timeout, Narrow<uint16_t>("hard_timeout", rule.hard_timeout()));
  if (!v1::Tier_IsValid(rule.pin())) return Invalid("pin: unknown tier ", rule.pin());
  if (rule.pin() != v1::TIER_UNSPECIFIED) spec.pin = static_cast<TierKind>(rule.pin());

  ASSIGN_OR_RETURN(spec.match, DecodeMatch(rule.match(), resolve));
  ASSIGN_OR_RETURN(spec.actions, DecodeActions(rule.actions(), resolve));
  size_t bad_action = 0;
  const absl::Status status = ValidateActions(spec.actions, spec.match, spec.table, &bad_action);
  if (!status.ok()) return AtIndex("actions", bad_action, status);
  return spec;
}

absl::StatusOr<RuleFilter> DecodeSelector(const v1::RuleSelector& selector, PortResolver resolve) {
  RuleFilter filter = {
      .strict = selector.strict(),
      .cookie = selector.cookie(),
      .cookie_mask = selector.cookie_mask(),
  };
  if (selector.has_table()) {
    ASSIGN_OR_RETURN(filter.table, Narrow<uint8_t>("table", selector.table(), kMaxTable));
  }
  if (selector.has_priority()) {
    ASSIGN_OR_RETURN(filter.priority, Narrow<uint16_t>("priority", selector.priority()));
  }
  if (selector.has_out_port()) {
    ASSIGN_OR_RETURN(filter.out_port, At("out_port", DecodePort(selector.out_port(), resolve)));
  }
  ASSIGN_OR_RETURN(filter.match, DecodeMatch(selector.match(), resolve));
  return filter;
}

}  // namespace flowtier
