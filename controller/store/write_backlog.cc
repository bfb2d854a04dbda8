#include "controller/store/write_backlog.h"

#include <algorithm>

namespace flowtier {
namespace {

bool ChangesBridges(const StoreChange& change) {
  return !std::ranges::equal(
      change.before.bridges, change.after.bridges, [](const auto& a, const auto& b) {
        return a.second->spec == b.second->spec && a.second->owner == b.second->owner;
      });
}

bool ChangesPorts(const StoreChange& change) {
  return change.before.ports.Get() != change.after.ports.Get() &&
         *change.before.ports != *change.after.ports;
}

bool ChangesResources(const StoreChange& change) {
  return change.before.resources.Get() != change.after.resources.Get() &&
         *change.before.resources != *change.after.resources;
}

// Whether the rule takes the key of one that the change removes, or names what that adds.
bool NeedsFirst(const std::string& bridge, const RuleSpec& rule, const StoreChange& change) {
  if (!change.before.CheckNamed(bridge, rule.actions).ok()) return true;
  const auto changed = change.rules->find(bridge);
  return changed != change.rules->end() &&
         changed->second.removed.Contains(change.before.FindBridge(bridge)->FindRule(rule));
}

// An owner's writes are stored in their order.
bool NeedsFirst(const StoreChange& later, const StoreChange& earlier) {
  for (const auto& [owner, revision] : later.owner_revisions) {
    if (earlier.owner_revisions.contains(owner)) return true;
  }
  for (const auto& [bridge, rules] : *later.rules) {
    for (const RulePtr& rule : rules.removed) {
      if (earlier.draft->ids.Contains(rule->id)) return true;
    }
    for (const RulePtr& rule : rules.added) {
      if (NeedsFirst(bridge, rule->spec, earlier)) return true;
    }
  }
  return false;
}

}  // namespace

bool WriteBacklog::HasWriteOf(const std::string& owner) const {
  return std::ranges::any_of(changes_,
                             [&](const Entry& it) { return it.owner_revisions.contains(owner); });
}

// Each change keeps two versions of the rules alive.
bool WriteBacklog::HasRoomFor(size_t rules) const {
  constexpr size_t kMostChanges = 32;
  return changes_.size() < kMostChanges && rules_ + rules <= kMostRules;
}

bool WriteBacklog::Takes(const StoreChange& change) const {
  return HasRoomFor(CountChanges(*change.rules)) && change.requests.empty() &&
         !ChangesBridges(change) && !ChangesPorts(change);
}

// Checking a large change would take as long as storing the backlog.
bool WriteBacklog::LetsPass(const StoreChange& change) const {
  if (Empty()) return true;
  return !change.draft && !ChangesBridges(change) && !ChangesResources(change) &&
         std::ranges::none_of(
             changes_, [&](const StoreChange& earlier) { return NeedsFirst(change, earlier); });
}

void WriteBacklog::Push(StoreChange change, absl::Time now) {
  rules_ += CountChanges(*change.rules);
  changes_.push_back({std::move(change), now});
}

void WriteBacklog::Pop() {
  rules_ -= CountChanges(*Front().rules);
  changes_.pop_front();
}

}  // namespace flowtier
