// From the API's messages to the datapath's types.

#include <limits>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"
#include "proto/codec_parts.h"

namespace flowtier {
namespace {

absl::StatusOr<PortNumber> Resolve(absl::string_view name, PortResolver resolve) {
  if (const std::optional<PortNumber> number = resolve(name)) return *number;
  constexpr size_t kLongestShown = 64;  // The message must fit in a trailer.
  return absl::NotFoundError(absl::StrCat("the bridge has no port named '",
                                          absl::CHexEscape(name.substr(0, kLongestShown)), "'"));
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

}  // namespace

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

absl::StatusOr<Slice> DecodeSlice(const v1::FieldRef& ref) {
  if (ref.field() == v1::FIELD_UNSPECIFIED) return Invalid("the field is not set");
  const FieldInfo* found = FindFieldByApiNumber(ref.field());
  if (found == nullptr) return Invalid("unknown field ", ref.field());
  const FieldInfo& field = *found;
  if (ref.offset() >= field.bits || ref.width() > field.bits - ref.offset()) {
    return Invalid("offset ", ref.offset(), " and width ", ref.width(), " reach outside ",
                   field.name, ", which has ", field.bits, " bits");
  }
  const uint32_t width = ref.width() != 0 ? ref.width() : field.bits - ref.offset();
  return Slice{field.id, static_cast<uint8_t>(ref.offset()), static_cast<uint8_t>(width)};
}

absl::StatusOr<FieldBits> DecodeBits(const v1::FieldBits& message, PortResolver resolve) {
  ASSIGN_OR_RETURN(const Slice slice, DecodeSlice(message.field()));
  const FieldInfo& field = Describe(slice.field);
  const uint32_t width = slice.width;
  ASSIGN_OR_RETURN(const FieldValue value,
                   At("value", DecodeValue(message.value(), field, width, resolve)));
  FieldValue mask = field.AllOnes() >> (field.bits - width);
  if (message.has_mask()) {
    if (message.mask().has_port_name()) return Invalid("mask: it cannot be a port's name");
    ASSIGN_OR_RETURN(mask, At("mask", DecodeValue(message.mask(), field, width, resolve)));
  }
  return FieldBits{field.id, (value & mask) << slice.offset, mask << slice.offset};
}

FieldValue DecodeAddress(absl::string_view bytes) {
  FieldValue value = 0;
  for (const uint8_t byte : bytes) value = value << 8 | byte;
  return value;
}

absl::StatusOr<PortNumber> DecodePort(const v1::PortRef& port, PortResolver resolve) {
  if (port.has_name()) return Resolve(port.name(), resolve);
  if (!port.has_number()) return Invalid("the port has neither a number nor a name");
  if (port.number() == Raw(kLocalPort)) return kLocalPort;
  if (port.number() == Raw(kControllerPort)) return kControllerPort;
  ASSIGN_OR_RETURN(const uint16_t number, Narrow("port", port.number(), Raw(kMaxPortNumber)));
  return PortNumber{number};
}

absl::StatusOr<Match> DecodeMatch(const v1::Match& match, PortResolver resolve) {
  ASSIGN_OR_RETURN(const Terms terms, DecodeTerms(match, resolve));
  for (size_t i = 0; i < terms.size(); ++i) {
    if (const absl::Status status = CheckMatchable(terms[i]); !status.ok())
      return AtIndex("match.fields", i, status);
  }
  size_t bad_term = 0;
  absl::StatusOr<Match> result = Match::FromTerms(terms, &bad_term);
  if (!result.ok()) return AtIndex("match.fields", bad_term, result.status());
  return result;
}

absl::StatusOr<Match> DecodeFlowMatch(const v1::Match& match) {
  const auto no_names = [](absl::string_view) { return std::optional<PortNumber>(); };
  ASSIGN_OR_RETURN(const Terms terms, DecodeTerms(match, no_names));
  Match result;
  for (const FieldBits& term : terms) result.Add(term);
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
  ASSIGN_OR_RETURN(spec.openflow_flags, Narrow<uint8_t>("openflow_flags", rule.openflow_flags()));
  ASSIGN_OR_RETURN(spec.importance, Narrow<uint16_t>("importance", rule.importance()));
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
