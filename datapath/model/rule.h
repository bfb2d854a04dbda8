// Rules: what an orchestrator writes, and the checks that every rule passes however it was written.

#ifndef FLOWTIER_DATAPATH_MODEL_RULE_H_
#define FLOWTIER_DATAPATH_MODEL_RULE_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "datapath/model/match.h"
#include "datapath/model/shared_actions.h"
#include "datapath/model/types.h"

namespace flowtier {

inline constexpr int kMaxTable = 254;
inline constexpr uint16_t kDefaultPriority = 32768;
inline constexpr size_t kMaxActions = 8192;
inline constexpr size_t kMaxUserdata = 4096;
inline constexpr int kMaxNesting = 16;  // Of action lists within actions.
inline constexpr uint32_t kMaxQueue = 0xefff;
inline constexpr size_t kMaxBundleMembers = 2048;
inline constexpr size_t kMaxStack = 4096;

// Within a bridge, a rule's key is its table, priority and match.
struct RuleSpec {
  Match match;
  SharedActions actions;
  uint64_t cookie = 0;
  uint16_t priority = kDefaultPriority;
  uint16_t idle_timeout = 0;  // Seconds; zero is none.
  uint16_t hard_timeout = 0;
  uint8_t table = 0;
  std::optional<TierKind> pin;
  // Only OpenFlow reads these two. The flags are numbered as in its version 1.3.
  uint8_t openflow_flags = 0;
  uint16_t importance = 0;

  bool IsClause() const {
    return !actions->empty() && std::holds_alternative<action::Conjunction>(actions->front());
  }

  friend bool operator==(const RuleSpec&, const RuleSpec&) = default;
};

// Selects the rules that pass every test that is set.
struct RuleFilter {
  Match match;          // The rule's match is this or narrower.
  bool strict = false;  // ... is exactly this, and the priority, unless given, is the default.
  std::optional<uint8_t> table;
  std::optional<uint16_t> priority;
  uint64_t cookie = 0;
  uint64_t cookie_mask = 0;
  std::optional<PortNumber> out_port;  // The rule has an output to this port.

  bool Selects(const RuleSpec& rule) const;

  friend bool operator==(const RuleFilter&, const RuleFilter&) = default;
};

// Checks actions that run on packets of `match`, in `table` or, for a packet-out, before the first
// table. On failure, `bad_action` is set to the index of the action at fault.
absl::Status ValidateActions(const Actions& actions, const Match& match,
                             std::optional<uint8_t> table, size_t* bad_action = nullptr);

// The same for a group's bucket, which any packet may reach.
absl::Status ValidateBucket(const Actions& actions, size_t* bad_action = nullptr);

// The rule that a `learn` makes, given the values of the fields that it copies.
absl::StatusOr<RuleSpec> LearnedRule(const action::Learn& learn,
                                     absl::FunctionRef<FieldValue(Slice)> read);

// Both call `visit` with each port number that is written there.
template <typename Visit>
void ForEachPortNamed(const Actions& actions, Visit visit) {
  ForEachAction<action::Output>(actions, [&](action::Output output) { visit(output.port); });
  ForEachAction<action::Resubmit>(actions, [&](action::Resubmit resubmit) {
    if (resubmit.in_port) visit(*resubmit.in_port);
  });
  ForEachAction<action::Bundle>(actions, [&](const action::Bundle& bundle) {
    for (const PortNumber member : bundle.members) visit(member);
  });
  ForEachAction<action::SetField>(actions, [&](const action::SetField& set) {
    if (set.bits.field == Field::kInPort) visit(PortNumber{static_cast<uint16_t>(set.bits.value)});
  });
}

template <typename Visit>
void ForEachPortNamed(const RuleSpec& rule, Visit visit) {
  if (rule.match.mask.in_port != 0) {
    visit(PortNumber{static_cast<uint16_t>(Describe(Field::kInPort).Get(rule.match.value))});
  }
  ForEachPortNamed(*rule.actions, visit);
}

// Counts that any thread may add to or read.
class SharedCounts {
 public:
  void Add(Counts counts) {
    bytes_.fetch_add(counts.bytes, std::memory_order_relaxed);
    packets_.fetch_add(counts.packets, std::memory_order_relaxed);
  }
  Counts Read() const {
    return {packets_.load(std::memory_order_relaxed), bytes_.load(std::memory_order_relaxed)};
  }

 private:
  std::atomic<uint64_t> packets_ = 0;
  std::atomic<uint64_t> bytes_ = 0;
};

// A rule in force. Immutable but for its bookkeeping: a changed rule is a new Rule.
struct Rule {
  RuleSpec spec;
  std::string owner;
  absl::Time created;
  mutable SharedCounts counts;
  mutable std::atomic<bool> counted = false;    // Since Counters::TakeCounted last had it.
  mutable std::atomic<bool> relearned = false;  // Since its hard timeout last began again.
  bool learned = false;
  mutable std::atomic<uint32_t> last_used = 0;  // When its counts last rose, in monotonic seconds.
  mutable std::atomic<uint64_t> id = 0;         // For as long as the rule is stored. Never reused.
  mutable std::atomic<uint64_t> taught = 0;     // The Sighting::order of the last packet that did.
};

using RulePtr = std::shared_ptr<const Rule>;

inline void RaiseTo(std::atomic<uint64_t>& number, uint64_t least) {
  for (uint64_t seen = number; seen < least && !number.compare_exchange_weak(seen, least);)
    continue;
}

inline RulePtr MakeRule(RuleSpec spec, std::string owner = "", absl::Time created = {},
                        bool learned = false) {
  auto rule = std::make_shared<Rule>();
  rule->spec = std::move(spec);
  rule->owner = std::move(owner);
  rule->created = created;
  rule->learned = learned;
  return rule;
}

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_RULE_H_
