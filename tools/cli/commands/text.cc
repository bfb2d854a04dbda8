#include "tools/cli/commands/text.h"

#include <fcntl.h>
#include <google/protobuf/util/json_util.h>
#include <unistd.h>

#include <cerrno>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "datapath/base/status_macros.h"
#include "proto/codec.h"

namespace flowtier::cli {
namespace {

std::optional<PortNumber> NoNames(absl::string_view /*name*/) { return std::nullopt; }

}  // namespace

absl::StatusOr<PortNames> FetchPortNames(const Context& context) {
  v1::ListPortsRequest request;
  request.mutable_selector()->set_bridge(context.bridge());
  ASSIGN_OR_RETURN(const v1::ListPortsResponse reply,
                   context.client.ListPortsWithoutCounters(request));
  PortNames names;
  for (const v1::PortState& state : reply.ports()) {
    names[state.port().name()] = PortNumber{static_cast<uint16_t>(state.status().number())};
  }
  return names;
}

// Stops after a NUL, which the parser refuses, so that a device cannot fill memory.
absl::StatusOr<std::string> ReadText(const std::string& path) {
  const auto failure = [&] { return absl::ErrnoToStatus(errno, "cannot read " + path); };
  const int fd = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return failure();
  const absl::Cleanup closer = [fd] { close(fd); };
  std::string text;
  for (char buffer[1 << 16];;) {
    const ssize_t size = read(fd, buffer, sizeof(buffer));
    if (size < 0) return failure();
    text.append(buffer, size);
    if (size == 0 || text.find('\0', text.size() - size) != std::string::npos) return text;
  }
}

void ReconcileEveryKind(v1::WriteRequest& request) {
  for (int kind = v1::ENTITY_KIND_BRIDGE; kind <= v1::EntityKind_MAX; ++kind)
    request.mutable_reconcile()->add_kinds(static_cast<v1::EntityKind>(kind));
}

absl::StatusOr<std::string> BriefJsonOf(const google::protobuf::Message& message) {
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json);
  if (!status.ok()) return absl::InternalError("cannot print JSON: " + status.ToString());
  return json;
}

void PrintChanges(const v1::WriteResponse& reply) {
  PrintLine(absl::StrFormat("%d added, %d changed, %d removed, %d unchanged", reply.added(),
                            reply.changed(), reply.removed(), reply.unchanged()));
}

void PrintLoaded(const v1::WriteResponse& reply, bool dry_run) {
  PrintChanges(reply);
  if (dry_run) PrintLine("(dry run: nothing was written)");
}

const char* NameOf(v1::Tier tier) {
  const bool known = tier != v1::TIER_UNSPECIFIED && v1::Tier_IsValid(tier);
  return known ? TierName(static_cast<TierKind>(tier)) : "unknown";
}

absl::StatusOr<RuleSpec> RuleOf(const v1::RuleState& state) {
  absl::StatusOr<RuleSpec> rule = DecodeRule(state.rule(), NoNames);
  RETURN_IF_ERROR(WithContext(rule.status(), "flowtierd has a rule that this CLI cannot show"));
  return rule;
}

absl::StatusOr<std::string> RuleText(const v1::RuleState& state) {
  ASSIGN_OR_RETURN(const RuleSpec rule, RuleOf(state));
  return FormatRule(rule, absl::StrCat("n_packets=", state.counters().packets(),
                                       ", n_bytes=", state.counters().bytes()));
}

absl::StatusOr<std::string> ResourceText(const v1::ResourceState& state) {
  ASSIGN_OR_RETURN(const ResourceSpec spec, DecodeResource(state.entity(), NoNames));
  return FormatResource(spec);
}

absl::StatusOr<std::string> MatchText(const v1::Flow& flow) {
  ASSIGN_OR_RETURN(const Match match, DecodeFlowMatch(flow.match()));
  std::vector<std::string> parts;
  if (flow.recirc_id() != 0) parts.push_back(absl::StrCat("recirc_id=", flow.recirc_id()));
  if (flow.has_bucket()) parts.push_back(absl::StrCat("bucket=", flow.bucket()));
  if (std::string fields = FormatMatch(match); !fields.empty()) parts.push_back(std::move(fields));
  return absl::StrJoin(parts, ", ");
}

absl::StatusOr<std::string> ActionsText(const v1::Flow& flow) {
  ASSIGN_OR_RETURN(const Actions actions, DecodeActions(flow.actions(), NoNames));
  if (flow.next_recirc_id() == 0) return FormatActions(actions);
  return absl::StrCat(actions.empty() ? "" : FormatActions(actions) + ",", "recirc(",
                      flow.next_recirc_id(), ")");
}

absl::StatusOr<std::string> FlowText(const v1::Flow& flow) {
  ASSIGN_OR_RETURN(const std::string match, MatchText(flow));
  ASSIGN_OR_RETURN(const std::string actions, ActionsText(flow));
  return absl::StrCat(match, " actions=", actions);
}

std::string RefusalText::Next(const std::string& tier, const std::string& reason) {
  constexpr size_t kLongestRepeated = 48;  // A short one is quicker to read than to look up.
  const bool as_before = std::exchange(last_[tier], reason) == reason;
  if (reason.size() <= kLongestRepeated) return reason;
  if (as_before) return "as above";
  for (const auto& [other, its_reason] : last_) {
    if (other != tier && its_reason == reason) return "as for " + other;
  }
  return reason;
}

}  // namespace flowtier::cli
