#include "tests/lab/switch.h"

#include <array>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "proto/codec.h"
#include "tools/client/client.h"

namespace flowtier::lab {
namespace {

// Replies name ports by number.
std::optional<PortNumber> NoNames(absl::string_view) { return std::nullopt; }

const char* NameOf(v1::Tier tier) { return TierName(static_cast<TierKind>(tier)); }

absl::StatusOr<FlowSummary> Summarize(const v1::Flow& flow) {
  ASSIGN_OR_RETURN(const Match match, DecodeFlowMatch(flow.match()));
  ASSIGN_OR_RETURN(const Actions actions, DecodeActions(flow.actions(), NoNames));
  const auto explain = [](std::string* out, const v1::Refusal& refusal) {
    absl::StrAppend(out, NameOf(refusal.tier()), ": ", refusal.reason());
  };
  return FlowSummary{.in_port = flow.in_port(),
                     .match = FormatMatch(match),
                     .actions = FormatActions(actions),
                     .tier = NameOf(flow.tier()),
                     .refusals = absl::StrJoin(flow.refusals(), "; ", explain),
                     .packets = flow.counters().packets(),
                     .bytes = flow.counters().bytes()};
}

}  // namespace

struct Switch::Api {
  Client client;
  PortNames ports;
};

absl::StatusOr<Switch> Switch::Start(const Namespace& ns, DaemonOptions options) {
  ASSIGN_OR_RETURN(Daemon daemon, Daemon::Start(ns, std::move(options)));
  ASSIGN_OR_RETURN(Client client, Client::Connect(daemon.address()));
  return Switch(std::move(daemon), std::make_unique<Api>(Api{.client = std::move(client)}));
}

Switch::Switch(Daemon daemon, std::unique_ptr<Api> api)
    : daemon_(std::move(daemon)), api_(std::move(api)) {}
Switch::Switch(Switch&&) noexcept = default;
Switch::~Switch() = default;

absl::Status Switch::AddPort(const std::string& device, Hook hook) {
  v1::WriteRequest request;
  v1::Port& port = *request.add_updates()->mutable_insert()->mutable_port();
  port.set_name(device);
  port.mutable_device()->set_hook(
      std::array{v1::HOOK_AUTO, v1::HOOK_XDP, v1::HOOK_TC}[static_cast<int>(hook)]);
  ASSIGN_OR_RETURN(const v1::WriteResponse reply, api_->client.Write(request));
  for (const v1::PortState& added : reply.ports()) {
    api_->ports[added.port().name()] = static_cast<PortNumber>(added.status().number());
  }
  return absl::OkStatus();
}

absl::Status Switch::AddTunnelPort(const std::string& name, absl::string_view type,
                                   const std::string& remote) {
  v1::WriteRequest request;
  v1::Port& port = *request.add_updates()->mutable_insert()->mutable_port();
  port.set_name(name);
  port.mutable_tunnel()->set_type(type == "vxlan" ? v1::Port::Tunnel::TYPE_VXLAN
                                                  : v1::Port::Tunnel::TYPE_GENEVE);
  port.mutable_tunnel()->set_remote(remote);
  port.mutable_tunnel()->set_key(1);
  return api_->client.Write(request).status();
}

absl::Status Switch::LoadRules(absl::string_view text) {
  ASSIGN_OR_RETURN(const std::vector<RuleLine> lines, ParseRuleFile(text, "rules", api_->ports));
  const auto make = [&](size_t index, v1::Update& update) {
    EncodeRule(lines[index].rule, *update.mutable_insert()->mutable_rule());
  };
  return api_->client.Write({}, lines.size(), make).status();
}

absl::Status Switch::SetRule(absl::string_view text) {
  ASSIGN_OR_RETURN(const std::vector<RuleLine> lines, ParseRuleFile(text, "rule", api_->ports));
  v1::WriteRequest request;
  for (const RuleLine& line : lines) {
    *request.add_updates()->mutable_upsert()->mutable_rule() = EncodeRule(line.rule);
  }
  return api_->client.Write(request).status();
}

absl::Status Switch::Teardown() { return api_->client.Teardown().status(); }

absl::StatusOr<TierPackets> Switch::Packets() { return PacketsOf(api_->client); }

absl::StatusOr<TierPackets> PacketsOf(const Client& client) {
  ASSIGN_OR_RETURN(const v1::GetStatusResponse status, client.GetStatus());
  TierPackets packets;
  for (const v1::TierStatus& tier : status.tiers()) packets.by_tier[tier.name()] = tier.packets();
  return packets;
}

absl::StatusOr<uint64_t> Switch::FlowsIn(const std::string& tier) {
  ASSIGN_OR_RETURN(const v1::GetStatusResponse status, api_->client.GetStatus());
  for (const v1::TierStatus& candidate : status.tiers()) {
    if (candidate.name() != tier) continue;
    if (candidate.available()) return candidate.flows();
    return absl::UnimplementedError(absl::StrCat(tier, " is unavailable: ", candidate.reason()));
  }
  return absl::NotFoundError("there is no tier " + tier);
}

absl::StatusOr<std::vector<RuleSummary>> Switch::Rules() {
  ASSIGN_OR_RETURN(const v1::ListRulesResponse reply, api_->client.ListRules());
  std::vector<RuleSummary> rules;
  for (const v1::RuleState& state : reply.rules()) {
    ASSIGN_OR_RETURN(const RuleSpec rule, DecodeRule(state.rule(), NoNames));
    rules.push_back({.match = FormatMatch(rule.match),
                     .actions = FormatActions(rule.actions),
                     .packets = state.counters().packets()});
  }
  return rules;
}

absl::StatusOr<std::vector<FlowSummary>> Switch::Flows() {
  ASSIGN_OR_RETURN(const v1::ListFlowsResponse reply, api_->client.ListFlows());
  std::vector<FlowSummary> flows;
  for (const v1::Flow& flow : reply.flows()) {
    ASSIGN_OR_RETURN(flows.emplace_back(), Summarize(flow));
  }
  return flows;
}

absl::Status Switch::WithLog(const absl::Status& status) const {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(status.message(), "\nThe daemon's log:\n",
                                      absl::StripTrailingAsciiWhitespace(daemon_.Log()))};
}

}  // namespace flowtier::lab
