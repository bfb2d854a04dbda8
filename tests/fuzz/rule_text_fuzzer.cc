// Any bytes as a rule file, and as what `rule del` takes.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "datapath/test_pipeline.h"
#include "datapath/text/random_rule.h"
#include "datapath/text/rule_text.h"
#include "tests/fuzz/rule_checks.h"
#include "tests/fuzz/target.h"

namespace flowtier {
namespace {

void CheckError(const absl::Status& status) {
  if (status.ok()) return;
  const absl::string_view message = status.message();
  Require(absl::IsInvalidArgument(status), "errors are InvalidArgument", status.ToString());
  Require(message.size() < 1000, "errors are short", message);
  Require(std::ranges::none_of(message, absl::ascii_iscntrl), "errors are safe to print", message);
}

}  // namespace

void Fuzz(absl::string_view input) {
  static const PortNames kPorts = {{"vm1", PortNumber{1}}, {"a b", PortNumber{2}}};
  CheckError(ParseRuleFilter(input, kPorts).status());
  const absl::StatusOr<std::vector<RuleLine>> lines = ParseRuleFile(input, "file", kPorts);
  if (!lines.ok()) return CheckError(lines.status());
  for (const RuleLine& line : *lines) CheckAcceptedRule(line.rule);
}

std::string MakeSeed(std::mt19937_64& random) {
  if (random() % 16 == 0) {
    return "\xef\xbb\xbfNXST_FLOW reply (xid=0x4):\r\n cookie=0x0, duration=1.5s, table=0, "
           "n_packets=3, n_bytes=9, idle_age=1, reset_counts in_port=\"a b\",tcp,"
           "tcp_flags=+syn-ack actions=output:vm1,CONTROLLER:64 # note\n";
  }
  std::mt19937 narrow(random());
  return random() % 2 == 0 ? FormatRule(RandomRule(random)) : RandomRuleText(narrow, 0, 2);
}

}  // namespace flowtier
