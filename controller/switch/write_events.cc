#include "controller/switch/write_events.h"

namespace flowtier {
namespace {

std::optional<std::vector<Event>> RuleEvents(const Transaction& transaction, const Causes& causes) {
  std::vector<Event> events;
  for (const auto& [name, changes] : transaction.Rules()) {
    if (std::max(changes.added.size(), changes.removed.size()) > EventLog::kCapacity)
      return std::nullopt;
    const BridgeConfig* before =
        changes.removed.empty() ? nullptr : transaction.Base().FindBridge(name);
    for (const RulePtr& rule : changes.added) {
      const bool replaces = before != nullptr && before->FindRule(rule->spec) != nullptr;
      events.push_back({Event::Type::kPut, RuleView{name, rule, replaces}});
    }
    const BridgeConfig* bridge = transaction.Staged().FindBridge(name);
    for (const RulePtr& rule : changes.removed) {
      if (bridge != nullptr && bridge->FindRule(rule->spec) != nullptr) continue;  // Replaced.
      const auto cause = causes.find(rule.get());
      events.push_back(
          {cause == causes.end() ? Event::Type::kDeleted : cause->second, RuleView{name, rule}});
    }
    if (events.size() > EventLog::kCapacity) return std::nullopt;
  }
  return events;
}

// Logs the bridges and ports that `to` has and `from` lacks or, for kPut, has otherwise.
void LogEntities(const Config& from, const Config& to, Event::Type type, const Dataplane& dataplane,
                 EventLog& log) {
  const bool put = type == Event::Type::kPut;
  const auto log_bridges = [&] {
    for (const auto& [name, bridge] : to.bridges) {
      const BridgeConfig* other = from.FindBridge(name);
      if (other == nullptr ||
          (put && (other->spec != bridge->spec || other->owner != bridge->owner))) {
        log.Append({type, std::make_shared<BridgeView>(ViewBridge(to, *bridge))});
      }
    }
  };
  if (put) log_bridges();
  if (from.ports.Get() != to.ports.Get()) {
    for (const auto& [name, port] : *to.ports) {
      const PortConfig* other = from.FindPort(name);
      const bool paired = to.PeerOf(port) != nullptr;
      if (other == nullptr ||
          (put && (*other != port || paired != (from.PeerOf(*other) != nullptr)))) {
        log.Append({type, std::make_shared<PortView>(dataplane.ViewPort(port))});
      }
    }
  }
  if (!put) log_bridges();
}

void LogResources(const Config& from, const Config& to, Event::Type type, EventLog& log) {
  from.ForEachNewResource(to, [&](const ResourcePtr& resource) {
    const bool replaced = from.FindResource(resource->key) != nullptr;
    if (type == Event::Type::kDeleted && replaced) return;
    log.Append({type, std::make_shared<const ResourceView>(ResourceView{resource})});
  });
}

}  // namespace

WriteEvents::WriteEvents(const Transaction& transaction, const Causes& causes)
    : rules_(RuleEvents(transaction, causes)) {}

void WriteEvents::Log(const Transaction& transaction, const Dataplane& dataplane, EventLog& log) {
  const Config& before = transaction.Base();
  const Config& after = transaction.Staged();
  LogEntities(before, after, Event::Type::kPut, dataplane, log);
  LogResources(before, after, Event::Type::kPut, log);
  displaced_ = rules_ ? log.AppendAll(*std::move(rules_)) : log.Overflow();
  LogResources(after, before, Event::Type::kDeleted, log);
  LogEntities(after, before, Event::Type::kDeleted, dataplane, log);
}

}  // namespace flowtier
