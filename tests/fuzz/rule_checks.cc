#include "tests/fuzz/rule_checks.h"

#include "datapath/text/rule_text.h"
#include "datapath/translate/test_pipeline.h"
#include "proto/codec.h"
#include "tests/fuzz/target.h"

namespace flowtier {

void CheckAcceptedRule(const RuleSpec& rule) {
  const std::string text = FormatRule(rule);
  const auto require_same = [&](const absl::StatusOr<RuleSpec>& read, const char* property) {
    Require(read.ok() && *read == rule, property, text + ": " + read.status().ToString());
  };
  // The text of the largest rules is longer than a line may be.
  if (text.size() <= kMaxLineBytes) require_same(ParseRule(text), "its text reads back");
  const auto no_names = [](absl::string_view) { return std::optional<PortNumber>(); };
  require_same(DecodeRule(EncodeRule(rule), no_names), "its message reads back");

  RuleSpec first = rule;
  first.table = 0;
  first.match.value.in_port = first.match.mask.in_port = 0;
  Tables tables;
  tables[0].Mutable().Insert(MakeRule(first));
  const auto pipeline = PipelineOf(tables);
  FlowKey key = first.match.value;
  key.in_port = htons(Raw(TestPortId(1)));
  const Flow flow = {key, nullptr,
                     Translate(*pipeline, {key, first.match.metadata.OrDefault().value}).verdict};
  Require(flow.verdict.rules.empty() == rule.IsClause(), "it matches its own values", text);
  FormatActions(FlatActions(*pipeline, flow));
}

}  // namespace flowtier
