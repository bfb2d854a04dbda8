#include "controller/flows/recovery.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "controller/placement/ahead.h"
#include "datapath/translate/stage.h"

namespace flowtier {
namespace {

// Such an entry goes with the earlier daemon's programs. Any other stays until it is withdrawn.
bool IsInMap(const FlowNote& note) { return note->map.id != 0; }

class Examiner {
 public:
  explicit Examiner(const NewDaemon& daemon)
      : daemon_(daemon), regions_(daemon.pipeline, daemon.masks, daemon.tiers) {}

  // A later stage is known once a flow that leads to it has been examined.
  bool CanExamine(const FlowNote& note) const {
    return note->stage == 0 || stages_.contains(std::pair(note->stages_of, note->stage));
  }

  Inheritance Examine(FlowNote note) {
    FlowPtr flow = Translate(note);
    if (flow != nullptr && !note->withdrawn && flow->verdict.NextStage() != nullptr) {
      stages_.try_emplace({note->stages_of, note->next_stage}, flow->verdict.dependencies->next);
    }
    const bool same_rules = flow != nullptr && HasRulesOf(note, *flow);
    FlowPtr counted_as = same_rules ? flow : WithRulesOf(note, flow.get());
    const auto tier = static_cast<TierKind>(note->tier);
    // A filter would go on counting into the same total, but for other rules.
    if (note->withdrawn || (!same_rules && !IsInMap(note))) flow = nullptr;
    return {tier, {std::move(note), std::move(flow)}, std::move(counted_as)};
  }

 private:
  // Null unless all the note's packets fare alike.
  FlowPtr Translate(const FlowNote& note) {
    Flow flow = {.key = note->key};
    if (daemon_.pipeline.FindPort(flow.InPort()) == nullptr) return nullptr;
    if (!CanExamine(note)) return nullptr;
    if (note->stage != 0) {
      flow.verdict.dependencies =
          Boxed(Dependencies{.stage = stages_.at({note->stages_of, note->stage})});
    }
    flow.mask = daemon_.masks.Of(flow.InPort(), flow.verdict.OwnStage()).Restore(note->mask);
    if (flow.mask == nullptr) return nullptr;
    std::optional<Verdict> verdict =
        note->stage != 0 ? Retranslate(daemon_.pipeline, flow) : regions_.Retranslate(flow);
    // A filter that the rules would lead to a stage is for one connection.
    if (!IsInMap(note) && (!verdict || verdict->IsStaged())) {
      flow.verdict.dependencies = Boxed(Dependencies{.flattened = true});
      flow.only_for_hardware = daemon_.tiers.Any([](const Tier& tier) {
        return tier.Traits().has_stages;
      }) && TraitsOf(static_cast<TierKind>(note->tier)).hardware;
      verdict = Retranslate(daemon_.pipeline, flow);
    }
    if (!verdict || (verdict->NextStage() != nullptr) != (note->next_stage != 0)) return nullptr;
    flow.verdict = *std::move(verdict);
    flow.ahead = note->ahead && !flow.verdict.rules.empty();
    return std::make_shared<const Flow>(std::move(flow));
  }

  static bool HasRulesOf(const FlowNote& note, const Flow& flow) {
    const auto& rules = flow.verdict.rules;
    if (rules.size() != note->rule_count) return false;
    const auto id = [](const RulePtr& rule) { return static_cast<uint32_t>(rule->id); };
    return rules.size() > note->rules.size() ||
           std::ranges::equal(rules, absl::MakeSpan(note->rules.data(), rules.size()), {}, id);
  }

  // What became of such packets is no longer known, so they count for no output and no drop.
  FlowPtr WithRulesOf(const FlowNote& note, const Flow* now) {
    if (by_id_.empty()) {
      for (const RulePtr& rule : daemon_.rules) by_id_[rule->id.load()] = &rule;
    }
    Flow flow = {.key = note->key, .mask = std::make_shared<FlowKey>(note->mask)};
    // A packet counts as received in its first stage only.
    if (Raw(flow.InPort()) >= FT_MAX_PORTS || note->stage != 0) flow.key.in_port = 0;
    flow.verdict = {.steps = {{.target = Step::Target::kHost, .port = flow.InPort()}},
                    .basis = Share({})};
    if (note->rule_count > note->rules.size() && now != nullptr)
      flow.verdict.rules = now->verdict.rules;
    for (size_t i = 0; note->rule_count <= note->rules.size() && i < note->rule_count; ++i) {
      const auto found = by_id_.find(note->rules[i]);
      if (found != by_id_.end()) flow.verdict.rules.push_back(*found->second);
    }
    return std::make_shared<const Flow>(std::move(flow));
  }

  const NewDaemon& daemon_;
  AheadFlows regions_;
  absl::flat_hash_map<uint32_t, const RulePtr*> by_id_;
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, StagePtr> stages_;  // By daemon, and its id.
};

}  // namespace

std::vector<Inheritance> Examine(std::vector<FlowNote> notes, const NewDaemon& daemon,
                                 absl::Time now) {
  const auto tier_of = [](const FlowNote& note) { return note->tier; };
  if (!std::ranges::is_sorted(notes, {}, tier_of)) std::ranges::stable_sort(notes, {}, tier_of);
  Examiner examiner(daemon);
  std::vector<Inheritance> inherited;
  inherited.reserve(notes.size());
  std::vector<FlowNote> later;  // Of stages after the first.
  for (FlowNote& note : notes) {
    const auto tier = static_cast<TierKind>(note->tier);
    const bool known = note->tier < static_cast<uint64_t>(TierKind::kUser);
    // The filters of a tier that is no longer allowed go when their devices are taken over.
    if (known && (IsInMap(note) || daemon.tiers.Find(tier) != nullptr)) {
      note->stage != 0 ? later.push_back(std::move(note))
                       : inherited.push_back(examiner.Examine(std::move(note)));
    } else {
      note.Close();
    }
  }
  for (int depth = 1; depth <= FT_MAX_STAGES; ++depth) {
    for (FlowNote& note : later) {
      if (!note || (depth < FT_MAX_STAGES && !examiner.CanExamine(note))) continue;
      inherited.push_back(examiner.Examine(std::exchange(note, {})));
    }
  }
  for (auto& [tier, old, counted_as] : inherited) {
    if (IsInMap(old.note)) old.entry = daemon.open_in_map(std::move(old.note));
  }
  daemon.tiers.ForEach([&](Tier& tier) {
    std::vector<Tier::RecoveredEntry*> own;
    for (Inheritance& each : inherited) {
      if (each.tier == tier.Kind() && each.old.entry == nullptr) own.push_back(&each.old);
    }
    tier.SetPipeline(daemon.pipeline);
    tier.Inherit(own, now);
  });
  return inherited;
}

}  // namespace flowtier
