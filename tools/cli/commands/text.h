// The API's rules and flows as text, and the port names that text may use.

#ifndef FLOWTIER_TOOLS_CLI_COMMANDS_TEXT_H_
#define FLOWTIER_TOOLS_CLI_COMMANDS_TEXT_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "datapath/text/rule_text.h"
#include "tools/cli/commands/context.h"

namespace flowtier::cli {

absl::StatusOr<PortNames> FetchPortNames(const Context& context);

// "-" is standard input.
absl::StatusOr<std::string> ReadText(const std::string& path);

// Has the write remove whatever it does not put.
void ReconcileEveryKind(v1::WriteRequest& request);

// On one line, and without the fields that are not set.
absl::StatusOr<std::string> BriefJsonOf(const google::protobuf::Message& message);

void PrintChanges(const v1::WriteResponse& reply);
void PrintLoaded(const v1::WriteResponse& reply, bool dry_run);

const char* NameOf(v1::Tier tier);

// These fail if the daemon is newer, and has a field or action that this program does not know.
// A rule has its counters, and loads.
absl::StatusOr<RuleSpec> RuleOf(const v1::RuleState& state);
absl::StatusOr<std::string> RuleText(const v1::RuleState& state);
absl::StatusOr<std::string> ResourceText(const v1::ResourceState& state);
// It begins with the flow's stage and bucket, if it has them.
absl::StatusOr<std::string> MatchText(const v1::Flow& flow);
absl::StatusOr<std::string> ActionsText(const v1::Flow& flow);
// "MATCH actions=ACTIONS".
absl::StatusOr<std::string> FlowText(const v1::Flow& flow);

// Keeps a long reason for refusing flows, such as a missing kernel feature, from being printed for
// every flow and tier.
class RefusalText {
 public:
  // The reason, or words that point to the line that last gave it. Call it in printing order.
  std::string Next(const std::string& tier, const std::string& reason);

 private:
  std::map<std::string, std::string> last_;  // By tier.
};

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_COMMANDS_TEXT_H_
