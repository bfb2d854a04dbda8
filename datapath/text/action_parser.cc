#include "datapath/text/action_parser.h"

#include <algorithm>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/slices.h"
#include "datapath/text/stateful.h"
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

// Ports that stand for actions.
struct ReservedPort {
  absl::string_view name;
  uint16_t number;
};

constexpr ReservedPort kReservedPorts[] = {{"in_port", 0xfff8},
                                           {"normal", 0xfffa},
                                           {"flood", 0xfffb},
                                           {"all", 0xfffc},
                                           {"controller", 0xfffd}};

Parsed ParseOutput(absl::string_view port, const PortNames& ports) {
  if (const ReservedPort* reserved = Find(kReservedPorts, port))
    return OutputTo(PortNumber{reserved->number});
  const absl::StatusOr<PortNumber> number = ParsePort(port, ports);
  if (number.ok()) return OutputTo(*number);
  if (absl::StrContains(port, '=')) return Invalid("output(port=,max_len=) is not supported");
  if (!NamesSlice(port)) return number.status();
  ASSIGN_OR_RETURN(const Slice from, ParseSlice(port));
  return action::OutputField{from};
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
  } else if (Is(option.key, "pause")) {
    if (!option.IsFlag("pause")) return Invalid("pause takes no value");
    controller.pause = true;
  } else if (Is(option.key, "meter_id")) {
    ASSIGN_OR_RETURN(controller.meter, ParseInteger<uint32_t>(option.value));
  } else {
    return UnknownOption(option.key, {"id", "max_len", "reason", "userdata", "pause", "meter_id"});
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

template <bool kIfPresent>
Parsed ParseSetField(absl::string_view argument, const PortNames& ports) {
  ASSIGN_OR_RETURN(const Assignment set, SplitAssignment(argument));
  ASSIGN_OR_RETURN(const FieldInfo* field, FindTarget(set.target));
  ASSIGN_OR_RETURN(const FieldBits bits,
                   IsTos(set.target) ? ParseTos(set.value) : ParseBits(*field, set.value, ports));
  return action::SetField{bits, kIfPresent};
}

Parsed ParseLoad(absl::string_view argument, const PortNames& /*ports*/) {
  ASSIGN_OR_RETURN(const Assignment load, SplitAssignment(argument));
  ASSIGN_OR_RETURN(const FieldBits bits, ParseLoadedBits(load));
  return action::SetField{bits};
}

Parsed ParseMove(absl::string_view argument, const PortNames& /*ports*/) {
  ASSIGN_OR_RETURN(const Assignment move, SplitAssignment(argument));
  ASSIGN_OR_RETURN(const Slice from, ParseSlice(move.value));
  ASSIGN_OR_RETURN(const Slice to, ParseSlice(move.target));
  return action::Move{from, to};
}

template <Field kField>
Parsed ParseWrite(absl::string_view argument, const PortNames& ports) {
  ASSIGN_OR_RETURN(const FieldBits bits, ParseBits(Describe(kField), argument, ports));
  return action::SetField{bits};
}

// "PORT", "PORT,TABLE" or ",TABLE".
Parsed ParseResubmit(absl::string_view argument, const PortNames& ports) {
  const size_t comma =
      absl::EndsWith(argument, "\"") ? absl::string_view::npos : argument.rfind(',');
  const absl::string_view port = absl::StripAsciiWhitespace(argument.substr(0, comma));
  const absl::string_view table = comma == absl::string_view::npos
                                      ? ""
                                      : absl::StripAsciiWhitespace(argument.substr(comma + 1));
  if (Is(table, "ct")) return Invalid("the Open vSwitch option 'ct' is not supported");
  action::Resubmit resubmit;
  if (!port.empty() && !Is(port, "in_port")) {
    ASSIGN_OR_RETURN(resubmit.in_port, ParsePort(port, ports));
  }
  if (!table.empty()) {
    ASSIGN_OR_RETURN(resubmit.table, ParseInteger<uint8_t>(table, kMaxTable));
  }
  return resubmit;
}

template <typename WithList>
Parsed ParseWithList(absl::string_view argument, const PortNames& ports) {
  ASSIGN_OR_RETURN(Actions actions, ParseActionList(argument, ports));
  return WithList{std::move(actions)};
}

Parsed ParseConjunction(absl::string_view argument, const PortNames& /*ports*/) {
  const std::vector<absl::string_view> parts =
      absl::StrSplit(argument, absl::ByAnyChar(",/ "), absl::SkipEmpty());
  if (parts.size() != 3) return Invalid("expected conjunction(ID,CLAUSE/CLAUSES)");
  ASSIGN_OR_RETURN(const uint32_t id, ParseInteger<uint32_t>(parts[0]));
  ASSIGN_OR_RETURN(const uint8_t clause, ParseInteger<uint8_t>(parts[1]));
  ASSIGN_OR_RETURN(const uint8_t clauses, ParseInteger<uint8_t>(parts[2]));
  return action::Conjunction{id, clause, clauses};
}

template <typename Numbered>
Parsed ParseNumbered(absl::string_view argument, const PortNames& /*ports*/) {
  ASSIGN_OR_RETURN(const uint32_t id, ParseInteger<uint32_t>(argument));
  return Numbered{id};
}

template <typename OnSlice>
Parsed ParseOnSlice(absl::string_view argument, const PortNames& /*ports*/) {
  ASSIGN_OR_RETURN(const Slice slice, ParseSlice(argument));
  return OnSlice{slice};
}

Parsed ParseNote(absl::string_view argument, const PortNames& /*ports*/) {
  ASSIGN_OR_RETURN(std::string bytes, ParseUserdata(argument));
  return action::Note{std::move(bytes)};
}

Parsed ParseSample(absl::string_view argument, const PortNames& /*ports*/) {
  action::Sample sample = {};
  for (ItemReader options(argument); !options.done();) {
    ASSIGN_OR_RETURN(const Item option, options.Next());
    if (Is(option.key, "probability")) {
      ASSIGN_OR_RETURN(sample.probability, ParseInteger<uint16_t>(option.value));
    } else if (Is(option.key, "collector_set_id")) {
      ASSIGN_OR_RETURN(sample.export_id, ParseInteger<uint32_t>(option.value));
    } else if (Is(option.key, "obs_domain_id")) {
      ASSIGN_OR_RETURN(sample.observation_domain, ParseInteger<uint32_t>(option.value));
    } else if (Is(option.key, "obs_point_id")) {
      ASSIGN_OR_RETURN(sample.observation_point, ParseInteger<uint32_t>(option.value));
    } else {
      return UnknownOption(option.key,
                           {"probability", "collector_set_id", "obs_domain_id", "obs_point_id"},
                           {"sampling_port", "ingress", "egress"});
    }
  }
  return sample;
}

// "->BIT" follows the parentheses, as an item of its own.
Parsed ParseCheckLength(absl::string_view argument, ItemReader& items) {
  ASSIGN_OR_RETURN(const uint16_t length, ParseInteger<uint16_t>(argument));
  ASSIGN_OR_RETURN(Item arrow, items.done() ? Item() : items.Next());
  if (!absl::ConsumePrefix(&arrow.text, "->")) return Invalid("expected ->BIT after it");
  ASSIGN_OR_RETURN(const Slice result, ParseSlice(arrow.text));
  return action::CheckLength{length, result};
}

// "FIELDS,BASIS,active_backup,ofport,[BITS,]members:PORT,...".
template <bool kLoads>
Parsed ParseBundle(absl::string_view argument, const PortNames& ports) {
  std::vector<absl::string_view> parts =
      absl::StrSplit(argument, absl::ByAnyChar(", "), absl::SkipEmpty());
  constexpr size_t kMembersAt = kLoads ? 5 : 4;
  if (parts.size() <= kMembersAt || !Is(parts[3], "ofport") ||
      !(absl::ConsumePrefix(&parts[kMembersAt], "members:") ||
        absl::ConsumePrefix(&parts[kMembersAt], "slaves:"))) {
    return Invalid("expected FIELDS,BASIS,active_backup,ofport,", kLoads ? "BITS," : "",
                   "members:PORT,...");
  }
  if (!Is(parts[2], "active_backup"))
    return Invalid("the algorithm ", Quoted(parts[2]), " is not supported; active_backup is");
  const HashFields* fields = Find(kHashFields, parts[0]);
  if (fields == nullptr) return Invalid("unknown fields ", Quoted(parts[0]));
  action::Bundle bundle = {.hash_fields = static_cast<uint16_t>(fields - kHashFields)};
  ASSIGN_OR_RETURN(bundle.hash_basis, ParseInteger<uint16_t>(parts[1]));
  if (kLoads) {
    ASSIGN_OR_RETURN(bundle.to, ParseSlice(parts[4]));
  }
  for (const absl::string_view member : absl::MakeSpan(parts).subspan(kMembersAt)) {
    if (member.empty()) continue;
    ASSIGN_OR_RETURN(bundle.members.emplace_back(), ParsePort(member, ports));
  }
  return bundle;
}

// "PORT,QUEUE" or "PORT:QUEUE", which stands for three actions.
absl::StatusOr<Actions> ParseEnqueue(absl::string_view argument, const PortNames& ports) {
  const size_t split = argument.find_last_of(",:");
  if (split == absl::string_view::npos) return Invalid("expected enqueue(PORT,QUEUE)");
  ASSIGN_OR_RETURN(Action output, ParseOutput(argument.substr(0, split), ports));
  ASSIGN_OR_RETURN(Action queue,
                   ParseNumbered<action::SetQueue>(argument.substr(split + 1), ports));
  return Actions{std::move(queue), std::move(output), action::PopQueue{}};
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
    {"move", ParseMove},
    {"write_metadata", ParseWrite<Field::kMetadata>},
    {"set_tunnel", ParseWrite<Field::kTunId>},
    {"set_tunnel64", ParseWrite<Field::kTunId>},
    {"resubmit", ParseResubmit},
    {"clone", ParseWithList<action::Clone>},
    {"conjunction", ParseConjunction},
    {"normal", ParseBare<action::Normal>},
    {"group", ParseNumbered<action::Group>},
    {"meter", ParseNumbered<action::Meter>},
    {"ct", ParseCt},
    {"ct_clear", ParseBare<action::CtClear>},
    {"learn", ParseLearn},
    {"pop_vlan", ParseBare<action::PopVlan>},
    {"strip_vlan", ParseBare<action::PopVlan>},
    {"push", ParseOnSlice<action::Push>},
    {"pop", ParseOnSlice<action::Pop>},
    {"note", ParseNote},
    {"sample", ParseSample},
    {"set_queue", ParseNumbered<action::SetQueue>},
    {"pop_queue", ParseBare<action::PopQueue>},
    {"bundle", ParseBundle<false>},
    {"bundle_load", ParseBundle<true>},
    {"write_actions", ParseWithList<action::WriteActions>},
    {"clear_actions", ParseBare<action::ClearActions>},
};

static_assert(std::variant_size_v<Action::variant> == 32, "add a new action to kSyntaxes");

// Checked first, since each level of parsing takes stack and another pass over the text. The
// innermost action may have two levels of its own.
bool IsTooDeep(absl::string_view text) {
  int depth = 0;
  return std::ranges::any_of(text, [&](char c) {
    depth = std::max(depth + (c == '(') - (c == ')'), 0);
    return depth > kMaxNesting + 2;
  });
}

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

  std::vector<absl::string_view> names = {"drop", "LOCAL", "check_pkt_larger", "enqueue"};
  AppendNames(kSyntaxes, names);
  AppendNames(kModifiers, names);
  if (bare) {
    for (const auto& port : ports) names.push_back(port.first);
  }
  return Invalid(bare ? "unknown action or port " : "unknown action ", Quoted(item.key),
                 Suggestion(item.key, names));
}

}  // namespace

absl::StatusOr<Actions> ParseActionList(absl::string_view text, const PortNames& ports,
                                        Sources* sources) {
  if (IsTooDeep(text)) return Invalid("actions are nested more than ", kMaxNesting, " deep");
  Actions actions;
  // One action too many is enough for ValidateActions to refuse the list.
  for (ItemReader items(text); !items.done() && actions.size() <= kMaxActions;) {
    ASSIGN_OR_RETURN(const Item item, items.Next());
    if (Is(item.key, "drop")) {
      if (actions.empty() && items.done() && item.value.empty()) break;
      return Invalid("'drop' must be the only action, with nothing after it");
    }
    if (Is(item.key, "enqueue")) {
      const absl::StatusOr<Actions> three = ParseEnqueue(item.value, ports);
      if (!three.ok()) return Blame(item.text, three.status());
      actions.insert(actions.end(), three->begin(), three->end());
    } else {
      Parsed parsed = Is(item.key, "check_pkt_larger") ? ParseCheckLength(item.value, items)
                                                       : ParseAction(item, ports);
      if (!parsed.ok()) return Blame(item.text, parsed.status());
      actions.push_back(*std::move(parsed));
    }
    if (sources != nullptr) sources->resize(actions.size(), item.text);
  }
  return actions;
}

absl::StatusOr<Actions> ParseActions(absl::string_view text, const Match& match, uint8_t table,
                                     const PortNames& ports) {
  Sources sources;
  ASSIGN_OR_RETURN(Actions actions, ParseActionList(text, ports, &sources));
  size_t bad_action = 0;
  const absl::Status status = ValidateActions(actions, match, table, &bad_action);
  if (!status.ok()) return Blame(sources[bad_action], status);
  return actions;
}

}  // namespace flowtier::text
