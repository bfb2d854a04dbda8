#include "controller/switch/views.h"

#include <algorithm>
#include <cstring>

namespace flowtier {
namespace {

// Ties go by the match, so that the same rules always list alike.
bool ListsBefore(const RulePtr& a, const RulePtr& b) {
  if (a->spec.table != b->spec.table) return a->spec.table < b->spec.table;
  if (a->spec.priority != b->spec.priority) return a->spec.priority > b->spec.priority;
  const Match& x = a->spec.match;
  const Match& y = b->spec.match;
  for (const auto key : {&Match::value, &Match::mask}) {
    if (const int order = std::memcmp(&(x.*key), &(y.*key), sizeof(FlowKey))) return order < 0;
  }
  return std::memcmp(&x.metadata.OrDefault(), &y.metadata.OrDefault(), sizeof(MetadataMatch)) < 0;
}

}  // namespace

BridgeView ViewBridge(const Config& config, const BridgeConfig& bridge) {
  const size_t ports = std::ranges::count_if(
      *config.ports, [&](const auto& port) { return port.second.spec.bridge == bridge.spec.name; });
  return {bridge.spec, bridge.owner, ports, bridge.CountRules()};
}

std::vector<RuleView> ViewRules(const Config& config, const std::optional<std::string>& only_bridge,
                                const RuleFilter& filter, const std::string& owner) {
  std::vector<RuleView> views;
  for (const auto& [name, bridge] : config.bridges) {
    if (only_bridge && name != *only_bridge) continue;
    std::vector<RulePtr> rules = bridge->SelectRules(filter);
    if (!owner.empty())
      std::erase_if(rules, [&](const RulePtr& rule) { return rule->owner != owner; });
    std::ranges::sort(rules, ListsBefore);
    for (RulePtr& rule : rules) views.push_back({name, std::move(rule)});
  }
  return views;
}

}  // namespace flowtier
