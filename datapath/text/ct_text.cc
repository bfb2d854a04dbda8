// ct(commit,table=1,zone=reg6[0..15],nat(src=10.0.0.1:1024-2047),exec(set_field:1->ct_mark))

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "datapath/text/action_parser.h"
#include "datapath/text/slices.h"
#include "datapath/text/stateful.h"
#include "datapath/text/values.h"
#include "datapath/text/words.h"

namespace flowtier::text {
namespace {

using action::Nat;

std::pair<absl::string_view, absl::string_view> SplitRange(absl::string_view text) {
  const size_t dash = text.find('-');
  return {text.substr(0, dash), dash == absl::string_view::npos ? text : text.substr(dash + 1)};
}

absl::StatusOr<FieldValue> ParseAddress(absl::string_view text, bool ipv6) {
  if (absl::ConsumePrefix(&text, "[") && !absl::ConsumeSuffix(&text, "]"))
    return Invalid("a '[' is never closed");
  if (absl::StrContains(text, '/')) return Invalid("give a range as FIRST-LAST");
  ASSIGN_OR_RETURN(const FieldBits bits,
                   ParseBits(Describe(ipv6 ? Field::kIpv6Src : Field::kIpv4Src), text, {}));
  return bits.value;
}

// ADDRESS[-ADDRESS][:PORT[-PORT]]. Before a port, IPv6 addresses are in brackets.
absl::Status ParseRanges(absl::string_view text, Nat& nat) {
  const bool ipv6 = std::ranges::count(text, ':') > 1;
  const size_t bracket = text.rfind(']');
  const size_t colon = ipv6 ? text.find(':', bracket) : text.find(':');
  const auto [first, last] = SplitRange(text.substr(0, colon));
  ASSIGN_OR_RETURN(nat.first_address, ParseAddress(first, ipv6));
  ASSIGN_OR_RETURN(nat.last_address, ParseAddress(last, ipv6));
  nat.ipv6 = ipv6 && nat.last_address != 0;
  if (colon == absl::string_view::npos) return absl::OkStatus();
  const auto [low, high] = SplitRange(text.substr(colon + 1));
  ASSIGN_OR_RETURN(nat.first_port, ParseInteger<uint16_t>(low));
  ASSIGN_OR_RETURN(nat.last_port, ParseInteger<uint16_t>(high));
  return absl::OkStatus();
}

absl::StatusOr<Nat> ParseNat(absl::string_view text) {
  Nat nat;
  for (ItemReader options(text); !options.done();) {
    ASSIGN_OR_RETURN(const Item option, options.Next());
    if (Is(option.key, "src") || Is(option.key, "dst")) {
      if (nat.side != Nat::Side::kNone) return Invalid("nat takes one of src and dst");
      nat.side = Is(option.key, "src") ? Nat::Side::kSource : Nat::Side::kDestination;
      if (!option.value.empty()) RETURN_IF_ERROR(ParseRanges(option.value, nat));
    } else if (option.IsFlag("random")) {
      nat.random = true;
    } else if (option.IsFlag("persistent")) {
      nat.persistent = true;
    } else if (option.IsFlag("hash")) {
      nat.hash = true;
    } else {
      return UnknownOption(option.text, {"src", "dst", "random", "persistent", "hash"});
    }
  }
  return nat;
}

absl::Status SetOption(const Item& option, const PortNames& ports, action::Ct& ct) {
  if (option.IsFlag("commit")) {
    ct.commit = true;
  } else if (option.IsFlag("force")) {
    ct.force = true;
  } else if (Is(option.key, "table")) {
    if (ct.table) return Invalid("the table is given twice");
    ASSIGN_OR_RETURN(ct.table, ParseInteger<uint8_t>(option.value, kMaxTable));
  } else if (Is(option.key, "zone")) {
    if (ct.zone != 0 || ct.zone_field) return Invalid("the zone is given twice");
    if (NamesSlice(option.value)) {
      ASSIGN_OR_RETURN(ct.zone_field, ParseSlice(option.value));
    } else {
      ASSIGN_OR_RETURN(ct.zone, ParseInteger<uint16_t>(option.value));
    }
  } else if (Is(option.key, "nat")) {
    if (ct.nat) return Invalid("nat is given twice; use a second ct, in another zone");
    ASSIGN_OR_RETURN(const Nat nat, ParseNat(option.value));
    ct.nat = Boxed(nat);
  } else if (Is(option.key, "exec")) {
    ASSIGN_OR_RETURN(const Actions more, ParseActionList(option.value, ports));
    ct.exec.insert(ct.exec.end(), more.begin(), more.end());
  } else {
    return UnknownOption(option.key, {"commit", "force", "table", "zone", "nat", "exec"}, {"alg"});
  }
  return absl::OkStatus();
}

std::string FormatRanges(const Nat& nat) {
  const auto address = [&](FieldValue value) {
    const std::string text =
        FormatValue(Describe(nat.ipv6 ? Field::kIpv6Src : Field::kIpv4Src), value);
    return nat.ipv6 && nat.first_port != 0 ? absl::StrCat("[", text, "]") : text;
  };
  std::string text = nat.side == Nat::Side::kSource ? "src" : "dst";
  if (nat.first_address != 0 || nat.first_port != 0)
    absl::StrAppend(&text, "=", address(nat.first_address));
  if (nat.last_address != nat.first_address) absl::StrAppend(&text, "-", address(nat.last_address));
  if (nat.first_port != 0) absl::StrAppend(&text, ":", nat.first_port);
  if (nat.last_port != nat.first_port) absl::StrAppend(&text, "-", nat.last_port);
  return text;
}

std::string FormatNat(const Nat& nat) {
  std::vector<std::string> options;
  if (nat.side != Nat::Side::kNone) options.push_back(FormatRanges(nat));
  if (nat.persistent) options.emplace_back("persistent");
  if (nat.hash) options.emplace_back("hash");
  if (nat.random) options.emplace_back("random");
  return options.empty() ? "nat" : absl::StrCat("nat(", absl::StrJoin(options, ","), ")");
}

}  // namespace

absl::StatusOr<Action> ParseCt(absl::string_view argument, const PortNames& ports) {
  action::Ct ct;
  for (ItemReader options(argument); !options.done();) {
    ASSIGN_OR_RETURN(const Item option, options.Next());
    RETURN_IF_ERROR(SetOption(option, ports, ct));
  }
  return ct;
}

std::string FormatCt(const action::Ct& ct) {
  std::vector<std::string> options;
  if (ct.commit) options.emplace_back("commit");
  if (ct.force) options.emplace_back("force");
  if (ct.table) options.push_back(absl::StrCat("table=", *ct.table));
  if (ct.zone_field) options.push_back("zone=" + FormatSlice(*ct.zone_field));
  if (ct.zone != 0) options.push_back(absl::StrCat("zone=", ct.zone));
  if (ct.nat) options.push_back(FormatNat(*ct.nat));
  if (!ct.exec.empty()) options.push_back(absl::StrCat("exec(", FormatActions(ct.exec), ")"));
  return absl::StrCat("ct(", absl::StrJoin(options, ","), ")");
}

}  // namespace flowtier::text

namespace flowtier {

absl::StatusOr<uint32_t> ParseCtState(absl::string_view flags) {
  const std::vector<absl::string_view> words =
      absl::StrSplit(flags, absl::ByAnyChar(",| "), absl::SkipEmpty());
  if (words.empty()) return text::Invalid("a state is missing, such as trk,est");
  uint32_t state = kCtTracked;
  uint32_t denied = 0;
  for (const absl::string_view word : words) {
    ASSIGN_OR_RETURN(const FieldBits bits, text::ParseBits(Describe(Field::kCtState), word, {}));
    state |= static_cast<uint32_t>(bits.value);
    if (word.front() == '+' || word.front() == '-')
      denied |= static_cast<uint32_t>(bits.mask & ~bits.value);
  }
  if ((denied & kCtTracked) != 0) return text::Invalid("every packet is trk after ct");
  if ((denied & state) != 0) return text::Invalid("a flag is both set and cleared");
  RETURN_IF_ERROR(ValidateCtState(state));
  return state;
}

}  // namespace flowtier
