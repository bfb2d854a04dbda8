// The messages that tell of rules: statistics, removals and monitors' updates.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_RULE_REPORTS_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_RULE_REPORTS_H_

#include <optional>

#include "absl/time/time.h"
#include "controller/frontend/openflow/codec/protocol.h"
#include "datapath/model/rule.h"

namespace flowtier::openflow {

struct RuleReport {
  const RuleSpec& rule;
  Counts counts;
  absl::Duration age;
  absl::Duration idle;
  absl::Duration unchanged;
};

// The values are OpenFlow's.
enum class RemovalReason : uint8_t { kIdle, kHard, kDelete, kGroupDelete, kMeterDelete };
enum class RuleEvent : uint8_t { kInitial, kAdded, kRemoved, kModified };

// `nicira` chooses between the two forms of OpenFlow 1.0.
void WriteRuleStatistics(Writer& out, const RuleReport& report, Version version, bool nicira);
void WriteAggregate(Writer& out, Counts counts, uint32_t rules, Version version);
void WriteRuleRemoved(Writer& out, const RuleReport& report, RemovalReason reason, Version version,
                      bool nicira);
void WriteRuleUpdate(Writer& out, const RuleSpec& rule, RuleEvent event, RemovalReason reason,
                     bool with_actions, Version version);

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_RULE_REPORTS_H_
