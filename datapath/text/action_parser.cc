#include "datapath/text/action_parser.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "datapath/status_macros.h"
#include "datapath/text/values.h"
#include "datapath/text/vocabulary.h"
#include "datapath/text/words.h"

namespace flowtier::text {
namespace {

using Parsed = absl::StatusOr<Action>;

template <typename Bare>
Parsed ParseBare(absl::string_view argument, const PortNames& /*ports*/) {
  if (!argument.empty()) return Invalid("an argument to this action is not supported");
  return Bare{};
}

// Ports that stand for actions. Old rule files have OpenFlow 1.0's numbers for them.
struct ReservedPort {
  absl::string_view name;
  absl::string_view number;
  Action (*make)();
};
template <typename Kind>
Action Make() {
  return Kind{};
}
constexpr ReservedPort kReservedPorts[] = {
    {"in_port", "65528", Make<action::InPort>},
    {"flood", "65531", Make<action::Flood>},
    {"all", "65532", Make<action::All>},
    {"controller", "65533", Make<action::Controller>},
};

Parsed ParseOutput(absl::string_view port, const PortNames& ports) {
  for (const ReservedPort& reserved : kReservedPorts) {
    if (Is(port, reserved.name) || port == reserved.number) return reserved.make();
  }
  const absl::StatusOr<PortNumber> number = ParsePort(port, ports);
  if (number.ok()) return action::Output{*number};
  if (absl::StrContains(port, '=')) return Invalid("output(port=,max_len=) is not supported");
  if (absl::StrContains(port, '[')) return Invalid("output to a field's value is not supported");
  return number.status();
}

// Pairs of hexadecimal digits, which dots may separate.
absl::StatusOr<std::string> ParseUserdata(absl::string_view text) {
  std::string bytes;
  for (const absl::string_view pairs : absl::StrSplit(text, '.')) {
    if (pairs.size() % 2 != 0 || !std::ranges::all_of(pairs, absl::ascii_isxdigit)) {
      return Invalid(Quoted(text), " is not hexadecimal bytes, such as 00.1f");
    }
    bytes += absl::HexStringToBytes(pairs);
  }
  return bytes;
}

absl::Status SetOption(const Item& option, action::Controller& controller) {
  if (Is(option.key, "id")) {
    ASSIGN_OR_RETURN(controller.id, ParseInteger<uint16_t>(option.value));
  } else if (Is(option.key, "max_len")) {
    ASSIGN_OR_RETURN(controller.max_length, ParseInteger<uint16_t>(option.value));
  } else if (Is(option.key, "userdata")) {
    ASSIGN_OR_RETURN(controller.userdata, ParseUserdata(option.value));
  } else if (Is(option.key, "reason")) {
    const Reason* reason = Find(kReasons, option.value);
    if (reason == nullptr) {
      return Invalid("the reason ", Quoted(option.value),
                     " is not supported; write action, no_match or invalid_ttl");
    }
    controller.reason = reason->reason;
  } else if (Is(option.key, "pause") || Is(option.key, "meter_id")) {
    return Invalid("the Open vSwitch option ", Quoted(option.key), " is not supported");
  } else {
    return Invalid("unknown option ", Quoted(option.key),
                   Suggestion(option.key, {"id", "max_len", "reason", "userdata"}));
  }
  return absl::OkStatus();
}

Parsed ParseController(absl::string_view argument, const PortNames& /*ports*/) {
  action::Controller controller;
  if (!argument.empty() && absl::ascii_isdigit(argument.front())) {
    ASSIGN_OR_RETURN(controller.max_length, ParseInteger<uint16_t>(argument));
    return controller;
  }
  for (ItemReader options(argument); !options.done();) {
    ASSIGN_OR_RETURN(const Item option, options.Next());
    RETURN_IF_ERROR(SetOption(option, controller));
  }
  return controller;
}

Parsed ParseGotoTable(absl::string_view argument, const PortNames& /*ports*/) {
  ASSIGN_OR_RETURN(const uint8_t table, ParseInteger<uint8_t>(argument, kMaxTable));
  return action::GotoTable{table};
}

Parsed ParsePushVlan(absl::string_view argument, const PortNames& /*ports*/) {
  if (argument.empty()) return Invalid("the tag's type is missing, as in push_vlan:0x8100");
  ASSIGN_OR_RETURN(const uint16_t tpid, ParseInteger<uint16_t>(argument));
  return action::PushVlan{tpid};
}

template <const TagPart& kPart>
Parsed ParseModVlan(absl::string_view argument, const PortNames& /*ports*/) {
  ASSIGN_OR_RETURN(const FieldValue value, ParseNumber(argument, kPart.max));
  return action::SetField{kPart.Bits(value)};
}

Parsed ParseModTos(absl::string_view argument, const PortNames& /*ports*/) {
  ASSIGN_OR_RETURN(const FieldBits bits, ParseTos(argument));
  return action::SetField{bits, /*if_present=*/true};
}

Parsed ParseModifier(const Modifier& modifier, absl::string_view argument) {
  const FieldInfo& field = Describe(modifier.field);
  ASSIGN_OR_RETURN(const FieldBits bits, ParseBits(field, argument, {}));
  if (bits.mask != field.AllOnes()) return Invalid("it takes no mask; set_field does");
  return action::SetField{bits, /*if_present=*/true};
}

// "VALUE->TARGET".
struct Assignment {
  absl::string_view value;
  absl::string_view target;
};

absl::StatusOr<Assignment> SplitAssignment(absl::string_view text) {
  const size_t arrow = text.rfind("->");
  if (arrow != absl::string_view::npos) {
    return Assignment{text.substr(0, arrow), text.substr(arrow + 2)};
  }
  // An unquoted "->" makes the shell redirect, and leaves the '-'.
  return Invalid("expected VALUE->FIELD",
                 absl::EndsWith(text, "-") ? "; in a shell, put the rule in quotes" : "");
}

absl::StatusOr<const FieldInfo*> FindTarget(absl::string_view name) {
  if (const FieldInfo* field = FindField(name)) return field;
  if (IsTos(name)) return &Describe(Field::kIpDscp);
  if (Is(name, "dl_vlan") || Is(name, "dl_vlan_pcp")) {
    return Invalid(name, " is only for matching; use mod_vlan_vid or mod_vlan_pcp");
  }
  return NoSuchField(name);
}

template <bool kIfPresent>
Parsed ParseSetField(absl::string_view argument, const PortNames& ports) {
  ASSIGN_OR_RETURN(const Assignment set, SplitAssignment(argument));
  ASSIGN_OR_RETURN(const FieldInfo* field, FindTarget(set.target));
  ASSIGN_OR_RETURN(const FieldBits bits,
                   IsTos(set.target) ? ParseTos(set.value) : ParseBits(*field, set.value, ports));
  return action::SetField{bits, kIfPresent};
}

struct BitRange {
  int first;
  int last;
};

// "", "[]", "[3]" or "[3..7]", of a field of `width` bits.
absl::StatusOr<BitRange> ParseBitRange(absl::string_view text, int width) {
  if (text.empty() || text == "[]") return BitRange{0, width - 1};
  if (!absl::ConsumePrefix(&text, "[") || !absl::ConsumeSuffix(&text, "]")) {
    return Invalid("expected FIELD[], FIELD[BIT] or FIELD[FIRST..LAST]");
  }
  const size_t dots = text.find("..");
  ASSIGN_OR_RETURN(const int first, ParseInteger(text.substr(0, dots), width - 1));
  if (dots == absl::string_view::npos) return BitRange{first, first};
  ASSIGN_OR_RETURN(const int last, ParseInteger(text.substr(dots + 2), width - 1));
  if (last < first) return Invalid("the lower bit comes first");
  return BitRange{first, last};
}

// OpenFlow 1.0 has no set_field, so its dumps spell one as a load.
Parsed ParseLoad(absl::string_view argument, const PortNames& /*ports*/) {
  ASSIGN_OR_RETURN(const Assignment load, SplitAssignment(argument));
  const absl::string_view name = load.target.substr(0, load.target.find('['));
  ASSIGN_OR_RETURN(const FieldInfo* field, FindTarget(name));

  // A load counts the ECN bits below nw_tos, but not the "present" bit above vlan_vid.
  const int below = IsTos(name) ? kTosShift : 0;
  const int width = field->bits + below - (field->id == Field::kVlanVid ? 1 : 0);
  ASSIGN_OR_RETURN(const BitRange range, ParseBitRange(load.target.substr(name.size()), width));
  const FieldValue ones = absl::Uint128Max() >> (127 - (range.last - range.first));
  ASSIGN_OR_RETURN(const FieldValue value, ParseNumber(load.value, ones));
  return action::SetField{{field->id, value << range.first >> below, ones << range.first >> below}};
}

struct Syntax {
  absl::string_view name;
  Parsed (*parse)(absl::string_view argument, const PortNames& ports);
};
constexpr Syntax kSyntaxes[] = {
    {"output", ParseOutput},
    {"in_port", ParseBare<action::InPort>},
    {"flood", ParseBare<action::Flood>},
    {"all", ParseBare<action::All>},
    {"host", ParseBare<action::Host>},
    {"controller", ParseController},
    {"goto_table", ParseGotoTable},
    {"set_field", ParseSetField<false>},
    {"set_field_if_present", ParseSetField<true>},
    {"load", ParseLoad},
    {"mod_nw_tos", ParseModTos},
    {"mod_vlan_vid", ParseModVlan<kVlanId>},
    {"set_vlan_vid", ParseModVlan<kVlanId>},
    {"mod_vlan_pcp", ParseModVlan<kVlanPriority>},
    {"set_vlan_pcp", ParseModVlan<kVlanPriority>},
    {"dec_ttl", ParseBare<action::DecTtl>},
    {"push_vlan", ParsePushVlan},
    {"pop_vlan", ParseBare<action::PopVlan>},
    {"strip_vlan", ParseBare<action::PopVlan>},
};

Parsed ParseAction(const Item& item, const PortNames& ports) {
  if (const Syntax* syntax = Find(kSyntaxes, item.key)) return syntax->parse(item.value, ports);
  if (const Modifier* modifier = Find(kModifiers, item.key)) {
    return ParseModifier(*modifier, item.value);
  }

  // A port alone is an output. Words of Open vSwitch's come first, whatever ports are called.
  const bool bare = item.text == item.key;
  if (bare && (absl::ascii_isdigit(item.key.front()) || item.key.front() == '"')) {
    return ParseOutput(item.key, ports);
  }
  if (IsUnsupportedAction(item.key)) {
    return Invalid("the Open vSwitch action ", Quoted(item.key), " is not supported");
  }
  if (bare && (Is(item.key, "local") || ports.contains(item.key))) {
    return ParseOutput(item.key, ports);
  }

  std::vector<absl::string_view> names = {"drop", "LOCAL"};
  AppendNames(kSyntaxes, names);
  AppendNames(kModifiers, names);
  if (bare) {
    for (const auto& port : ports) names.push_back(port.first);
  }
  return Invalid(bare ? "unknown action or port " : "unknown action ", Quoted(item.key),
                 Suggestion(item.key, names));
}

}  // namespace

absl::StatusOr<Actions> ParseActions(absl::string_view text, const Match& match, uint8_t table,
                                     const PortNames& ports) {
  Actions actions;
  absl::InlinedVector<absl::string_view, 8> sources;
  // One action too many is enough for ValidateActions to refuse the list.
  for (ItemReader items(text); !items.done() && actions.size() <= kMaxActions;) {
    ASSIGN_OR_RETURN(const Item item, items.Next());
    if (Is(item.key, "drop")) {
      if (actions.empty() && items.done() && item.value.empty()) break;
      return Invalid("'drop' must be the only action, with nothing after it");
    }
    Parsed parsed = ParseAction(item, ports);
    if (!parsed.ok()) return Blame(item.text, parsed.status());
    actions.push_back(*std::move(parsed));
    sources.push_back(item.text);
  }
  size_t bad_action = 0;
  const absl::Status status = ValidateActions(actions, match, table, &bad_action);
  if (!status.ok()) return Blame(sources[bad_action], status);
  return actions;
}

}  // namespace flowtier::text
