// `learn`: rules that are made from packets.

#include "datapath/translate/translator.h"

namespace flowtier {
namespace {

// For a `learn` that has no limit of its own. Without one, a sender could fill memory and disk.
constexpr size_t kMostLearned = 1 << 17;

}  // namespace

void Translator::Do(const action::Learn& learn) {
  absl::StatusOr<RuleSpec> spec =
      LearnedRule(learn, [&](Slice from) { return context_.Read(from); });
  const absl::Status status = spec.status();
  const bool learned =
      spec.ok() && Learn(*std::move(spec), learn.limit != 0 ? learn.limit : kMostLearned);
  Note([&] {
    if (!status.ok()) return absl::StrCat("learn: ", status.message());
    return learned ? absl::StrCat("learn: a rule in table ", learn.table)
                   : "learn: the limit is reached, or another owner has the rule";
  });
  if (learn.result)
    context_.Write({learn.result->field, learned ? learn.result->Mask() : 0, learn.result->Mask()});
}

// Only packets that would teach nothing new get a flow.
bool Translator::Learn(RuleSpec spec, size_t limit) {
  const Pipeline::Bridge& bridge = *place_.bridge;
  PendingRules& pending_rules = pipeline_.GetState().pending_rules;
  const RulePtr parent = place_.rule != nullptr && !place_.paused ? *place_.rule : nullptr;
  const std::string owner = CurrentRule() != nullptr ? CurrentRule()->owner : "cli";

  const auto table = bridge.tables.find(spec.table);
  const RulePtr stored =
      table != bridge.tables.end() ? table->second->Find(spec.match, spec.priority) : nullptr;
  const RulePtr waiting = pending_rules.Find(bridge.name, spec);
  if (stored != nullptr && stored->owner != owner) {
    MakeUncacheable("another owner has the rule that it would learn");
    return stored->spec == spec;
  }
  const Sighting& sighting = packet_.sighting;
  const RulePtr& known = waiting != nullptr ? waiting : stored;
  const bool same = known != nullptr && known->spec == spec;
  if (same) RaiseTo(known->taught, sighting.order);
  if (same && waiting == nullptr) {
    dependencies_.learned.push_back(stored);
    if (packet_.now && !sighting.replayed) stored->relearned = true;
    return true;
  }
  MakeUncacheable("it has a rule to learn");
  if (same || (packet_.now && known != nullptr && sighting.IsOlderThan(known->taught))) return true;
  if (sighting.replayed && (known == nullptr || !known->learned)) return true;

  size_t used = 0;
  if (bridge.learned) {
    const auto count = bridge.learned->find(std::pair(spec.table, spec.cookie));
    if (count != bridge.learned->end()) used = count->second;
  }
  const size_t room = stored != nullptr ? SIZE_MAX : limit - std::min(used, limit);
  if (!packet_.now) return room > 0;
  RulePtr rule = MakeRule(std::move(spec), owner, *packet_.now, /*learned=*/true);
  rule->taught = sighting.order;
  return pending_rules.Add({bridge.name, std::move(rule), parent}, room);
}

}  // namespace flowtier
