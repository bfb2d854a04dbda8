// Any bytes as a file of rules, groups, meters or zones, and as what `rule del` takes.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "datapath/text/random_rule.h"
#include "datapath/text/rule_text.h"
#include "datapath/translate/test_pipeline.h"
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
  for (const auto& [kind, name, in_bridge] : kResources) {
    const absl::StatusOr<std::vector<ResourceLine>> resources =
        ParseResourceFile(kind, input, "file", kPorts);
    CheckError(resources.status());
    for (const ResourceLine& line : resources.value_or(std::vector<ResourceLine>())) {
      const std::string text = FormatResource(line.spec);
      Require(ParseResource(kind, text, kPorts) == absl::StatusOr<ResourceSpec>(line.spec),
              "its text reads back", text);
    }
  }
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
  if (random() % 8 == 0) {
    const std::array<std::string, 3> resources = {
        "group_id=1,type=select,fields(ip_src=255.0.0.0),bucket=weight:2,watch_port:vm1," +
            FormatActions(RandomRule(random).actions),
        "meter=1 kbps burst bands=\ntype=drop rate=10 burst_size=5\n", "zone=1,limit=2,icmp=3"};
    return resources[random() % resources.size()];
  }
  std::mt19937 narrow(random());
  return random() % 2 == 0 ? FormatRule(RandomRule(random)) : RandomRuleText(narrow, 0, 2);
}

}  // namespace flowtier
