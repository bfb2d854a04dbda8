// Parses one rule or filter: its own keywords here, and fields and actions through their parsers.

#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/action_parser.h"
#include "datapath/text/match_parser.h"
#include "datapath/text/rule_text.h"
#include "datapath/text/values.h"
#include "datapath/text/vocabulary.h"
#include "datapath/text/words.h"

namespace flowtier {
namespace text {
namespace {

// Everything before the actions. Rules and filters each take some of it.
struct Head {
  Match match;
  std::optional<uint8_t> table;
  std::optional<uint16_t> priority;
  std::optional<uint64_t> cookie;
  std::optional<uint64_t> cookie_mask;
  std::optional<uint16_t> idle_timeout;
  std::optional<uint16_t> hard_timeout;
  std::optional<TierKind> pin;
  std::optional<PortNumber> out_port;
  std::optional<absl::string_view> actions;  // Not yet parsed.
};

template <typename T>
absl::Status SetOnce(std::optional<T>& slot, absl::StatusOr<T> value) {
  if (!value.ok()) return value.status();
  if (slot && *slot != *value) return Invalid("it contradicts an earlier value");
  slot = *value;
  return absl::OkStatus();
}

absl::Status SetTable(absl::string_view value, const PortNames& /*ports*/, Head& head) {
  return SetOnce(head.table, ParseInteger<uint8_t>(value, kMaxTable));
}

template <std::optional<uint16_t> Head::* kSlot>
absl::Status SetNumber(absl::string_view value, const PortNames& /*ports*/, Head& head) {
  return SetOnce(head.*kSlot, ParseInteger<uint16_t>(value));
}

absl::Status SetCookie(absl::string_view value, const PortNames& /*ports*/, Head& head) {
  const size_t slash = value.find('/');
  if (slash != absl::string_view::npos) {
    const absl::string_view mask = value.substr(slash + 1);
    RETURN_IF_ERROR(SetOnce<uint64_t>(head.cookie_mask,
                                      mask == "-1" ? UINT64_MAX : ParseInteger<uint64_t>(mask)));
  }
  return SetOnce(head.cookie, ParseInteger<uint64_t>(value.substr(0, slash)));
}

absl::Status SetPin(absl::string_view value, const PortNames& /*ports*/, Head& head) {
  const std::optional<TierKind> tier = FindTier(absl::AsciiStrToLower(value));
  if (!tier) return Invalid("unknown tier ", Quoted(value), "; write hw, xdp, tc-bpf, tc or user");
  return SetOnce<TierKind>(head.pin, *tier);
}

absl::Status SetOutPort(absl::string_view value, const PortNames& ports, Head& head) {
  return SetOnce(head.out_port, ParsePort(value, ports));
}

absl::Status SkipStatistic(absl::string_view value, const PortNames& /*ports*/, Head& /*head*/) {
  // Checked, so that one without a value cannot swallow the field after it.
  if (value == "?" || (!value.empty() && absl::ascii_isdigit(value.front())))
    return absl::OkStatus();
  return Invalid("expected a number");
}

absl::Status SkipFlag(absl::string_view value, const PortNames& /*ports*/, Head& /*head*/) {
  return value.empty() ? absl::OkStatus() : Invalid("it takes no value");
}

absl::Status SkipImportance(absl::string_view value, const PortNames& /*ports*/, Head& /*head*/) {
  return value == "0" ? absl::OkStatus()
                      : Invalid("importance is not supported: rules are never evicted");
}

enum class Use : uint8_t { kRule, kFilter, kBoth };

struct Keyword {
  absl::string_view name;
  Use use;
  absl::Status (*set)(absl::string_view value, const PortNames& ports, Head& head);
};
constexpr Keyword kKeywords[] = {
    {"table", Use::kBoth, SetTable},
    {"priority", Use::kBoth, SetNumber<&Head::priority>},
    {"cookie", Use::kBoth, SetCookie},
    {"idle_timeout", Use::kRule, SetNumber<&Head::idle_timeout>},
    {"hard_timeout", Use::kRule, SetNumber<&Head::hard_timeout>},
    {"pin", Use::kRule, SetPin},
    {"out_port", Use::kFilter, SetOutPort},
    // What a dump says about a rule's past, or about how it was added.
    {"duration", Use::kBoth, SkipStatistic},
    {"n_packets", Use::kBoth, SkipStatistic},
    {"n_bytes", Use::kBoth, SkipStatistic},
    {"n_offload_packets", Use::kBoth, SkipStatistic},
    {"n_offload_bytes", Use::kBoth, SkipStatistic},
    {"idle_age", Use::kBoth, SkipStatistic},
    {"hard_age", Use::kBoth, SkipStatistic},
    {"send_flow_rem", Use::kRule, SkipFlag},
    {"check_overlap", Use::kRule, SkipFlag},
    {"reset_counts", Use::kRule, SkipFlag},
    {"no_packet_counts", Use::kRule, SkipFlag},
    {"no_byte_counts", Use::kRule, SkipFlag},
    {"importance", Use::kRule, SkipImportance},
};

absl::Status AddItem(const Item& item, Use use, const PortNames& ports, MatchParser& match,
                     Head& head) {
  if (const Keyword* keyword = Find(kKeywords, item.key)) {
    if (keyword->use == use || keyword->use == Use::kBoth) {
      return keyword->set(item.value, ports, head);
    }
    return Invalid(keyword->name,
                   use == Use::kRule ? " only selects rules" : " cannot select rules");
  }
  ASSIGN_OR_RETURN(const bool added, match.Add(item));
  if (added) return absl::OkStatus();

  std::vector<absl::string_view> keywords = MatchParser::Keywords();
  AppendNames(kKeywords, keywords);
  keywords.push_back("actions");
  return NoSuchField(item.key, std::move(keywords));
}

absl::StatusOr<Head> ParseHead(absl::string_view text, Use use, const PortNames& ports) {
  Head head;
  MatchParser match(ports);
  for (ItemReader items(text); !items.done();) {
    ASSIGN_OR_RETURN(const Item item, items.Next());
    if (Is(item.key, "actions") || Is(item.key, "action")) {
      if (item.text == item.key) return Invalid(Quoted(item.key), " needs an '=' after it");
      head.actions = text.substr(item.value.data() - text.data());
      break;
    }
    RETURN_IF_ERROR(Blame(item.text, AddItem(item, use, ports, match, head)));
  }
  ASSIGN_OR_RETURN(head.match, match.Finish());
  return head;
}

}  // namespace
}  // namespace text

absl::StatusOr<RuleSpec> ParseRule(absl::string_view text, const PortNames& ports) {
  ASSIGN_OR_RETURN(const text::Head head, text::ParseHead(text, text::Use::kRule, ports));
  if (!head.actions) {
    return text::Invalid(text::Quoted(text), " has no 'actions='; to drop, write actions=drop");
  }
  if (head.cookie_mask) return text::Invalid("'cookie' takes a mask only when it selects rules");
  RuleSpec rule = {
      .match = head.match,
      .cookie = head.cookie.value_or(0),
      .priority = head.priority.value_or(kDefaultPriority),
      .idle_timeout = head.idle_timeout.value_or(0),
      .hard_timeout = head.hard_timeout.value_or(0),
      .table = head.table.value_or(0),
      .pin = head.pin,
  };
  ASSIGN_OR_RETURN(rule.actions, text::ParseActions(*head.actions, rule.match, rule.table, ports));
  return rule;
}

absl::StatusOr<RuleFilter> ParseRuleFilter(absl::string_view text, const PortNames& ports) {
  ASSIGN_OR_RETURN(const text::Head head, text::ParseHead(text, text::Use::kFilter, ports));
  if (head.actions) return text::Invalid("'actions' cannot select rules; out_port=PORT can");
  return RuleFilter{
      .match = head.match,
      .table = head.table,
      .priority = head.priority,
      .cookie = head.cookie.value_or(0),
      .cookie_mask = head.cookie_mask.value_or(head.cookie ? UINT64_MAX : 0),
      .out_port = head.out_port,
  };
}

}  // namespace flowtier
