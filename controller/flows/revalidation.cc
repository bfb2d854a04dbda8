// The part of the FlowTable that follows changes: to the pipeline, and to the State.
//
// Several changes may be on their way through the flows at once. Each finds the flows that it may
// affect, and has them translated by the latest pipeline.

#include <algorithm>

#include "controller/flows/flow_table.h"
#include "datapath/base/memory_limits.h"
#include "datapath/translate/translate.h"

namespace flowtier {

// It does not yield, since whoever has made a change relies on its having been followed by now.
void FlowTable::FollowState(absl::Time now) {
  const Changes::News news = state_.changes.Take();
  std::vector<Record*> suspects;
  if (news.everything) {
    for (const auto& [key, record] : by_dependency_) suspects.push_back(record);
  }
  for (const DependencyKey key :
       absl::flat_hash_set<DependencyKey>(news.keys.begin(), news.keys.end())) {
    for (auto dependency = by_dependency_.lower_bound({key, nullptr});
         dependency != by_dependency_.end() && dependency->first == key; ++dependency) {
      suspects.push_back(dependency->second);
    }
  }
  if (suspects.empty()) return;
  std::ranges::sort(suspects);
  suspects.erase(std::ranges::unique(suspects).begin(), suspects.end());
  std::erase_if(suspects, [&](Record* record) {
    const bool kept = Revalidate(*record, now);
    if (kept) Place(*record);
    return kept;
  });
  Remove(suspects, now);
}

std::vector<RuleAtPort> FlowTable::Publish(const std::shared_ptr<const Pipeline>& pipeline,
                                           const Impact& impact,
                                           absl::FunctionRef<void()> published, absl::Time now) {
  if (publishing_++ == 0) workers_.SetRevalidating(true);
  workers_.Publish(pipeline_ = pipeline);
  retranslator_.emplace(*pipeline, workers_.Masks(), tiers_);
  absl::flat_hash_set<PortId> unsettled;  // Ports whose flows a tier wants placed again.
  tiers_.ForEach([&](Tier& tier) {
    for (const PortId port : tier.SetPipeline(*pipeline)) unsettled.insert(port);
  });
  // The workers' flows join the table, to be checked with the rest before they are placed.
  std::vector<Id> to_place;
  for (auto& cached : TakeNewFlows(now)) to_place.push_back(Add(std::move(cached), now).id);
  published();

  std::vector<RuleAtPort> sources;
  const auto is_stale = [&](Record& record) {
    if (impact.MayAffect(*record.flow) && !Revalidate(record, now)) {
      if (record.ahead_of != nullptr) sources.push_back({record.ahead_of, record.port});
      return true;
    }
    record.wants_placing |= impact.TouchesPorts(*record.flow) || unsettled.contains(record.port);
    if (record.wants_placing) to_place.push_back(record.id);
    return false;
  };
  // Flows that chose their port by which are up go first. They have somewhere else to send.
  std::vector<Id> choosers;
  if (impact.AnyPort()) {
    choosers =
        summaries_.Find({FlowSummary().With(FlowSummary::Flag::kPortSet)}, [&] { lock_.Yield(); });
    RemoveIf(choosers, is_stale, now);
    std::ranges::sort(choosers);
  }
  std::vector<Id> others = FindSuspects(impact, unsettled);
  std::erase_if(others, [&](Id id) { return std::ranges::binary_search(choosers, id); });
  RemoveIf(others, is_stale, now);
  RemoveOrphans(now);
  if (--publishing_ == 0) workers_.SetRevalidating(false);

  if (impact.AnyPort()) tiers_.ForEach([](Tier& tier) { tier.PortsChanged(); });
  InSlices(to_place, [&](const std::vector<Record*>& records) {
    for (Record* record : records) {
      record->wants_placing |= mover_.LeaveIfFailed(*record);
      if (record->wants_placing) record->failures = {};
      Place(*record);
    }
  });
  mover_.Invalidate([&](const Flow& flow) {
    return impact.MayAffect(flow) || unsettled.contains(flow.InPort());
  });
  return sources;
}

void FlowTable::RemoveFlowsOfPorts(const Impact& impact, absl::Time now) {
  const auto is_theirs = [&](Record& record) { return impact.TouchesPorts(*record.flow); };
  RemoveIf(FindSuspects(impact, {}), is_theirs, now);
  RemoveOrphans(now);
}

// Earlier stages come first, since the flows of one that none leads to need no translating.
std::vector<FlowTable::Id> FlowTable::FindSuspects(const Impact& impact,
                                                   const absl::flat_hash_set<PortId>& unsettled) {
  std::vector<Id> ids;
  if (unsettled.empty() && stages_.Empty() && flattened_.empty() && FindOverlapping(impact, ids)) {
    std::ranges::sort(ids);
    ids.erase(std::ranges::unique(ids).begin(), ids.end());
    return ids;
  }
  std::vector<FlowSummary> patterns = impact.Patterns();
  for (const PortId port : unsettled) patterns.emplace_back().WithPort(port);
  return summaries_.Find(patterns, [&] { lock_.Yield(); });
}

// A rule that fixes every bit of a mask overlaps only one flow with that mask, which can be looked
// up. That is so with one rule for each flow, where the flows are many. Returns false otherwise.
bool FlowTable::FindOverlapping(const Impact& impact, std::vector<Id>& found) const {
  // A rule may then matter to any port's flows.
  if (rewritten_.in_port != 0 || learns_) return false;
  return impact.ForEachChangedPairing([&](const RuleAtPort& pairing) {
    Flow probe = {.key = pairing.rule->spec.match.value};
    probe.key.in_port = htons(Raw(pairing.port));
    FlowKey fixed = pairing.rule->spec.match.mask & ~rewritten_ & ~BitsWithoutFlowerKey(probe.key);
    fixed.in_port = 0xffff;
    for (auto& mask : workers_.Masks().Of(pairing.port).InUse()) {
      if (!fixed.Covers(*mask)) return false;
      probe.mask = std::move(mask);
      if (const auto record = by_match_.find(probe); record != by_match_.end())
        found.push_back((*record)->id);
    }
    return true;
  });
}

// A flow that still does the right thing stays where it is, and so misses no packet, even if it now
// does so on behalf of other rules.
bool FlowTable::Revalidate(Record& record, absl::Time now) {
  const Flow& flow = *record.flow;
  if (pipeline_->FindPort(flow.InPort()) == nullptr || stages_.IsOrphan(record)) return false;
  ++revalidations_;
  std::optional<Verdict> verdict =
      record.ahead_of != nullptr ? retranslator_->Retranslate(flow) : Retranslate(*pipeline_, flow);
  if (!verdict || verdict->steps != flow.verdict.steps ||
      verdict->NextStage() != flow.verdict.NextStage() ||
      verdict->Longest() != flow.verdict.Longest())
    return false;
  const bool same_rules = verdict->rules == flow.verdict.rules;

  Harvest(record, now);
  // An entry whose counts arrive late must go on counting for the old rules, so it is replaced.
  if (!same_rules && TraitsOf(record.tier).polls_counters && record.entry->HasCounters())
    mover_.ReturnToUser(record);
  if (std::ranges::count(verdict->rules, record.ahead_of) == 0) SetOrigin(record, nullptr);
  // The tiers may answer differently about other rules, with their pins and timeouts.
  record.wants_placing |= !same_rules || verdict->basis->consulted != flow.verdict.basis->consulted;
  SetFlow(record,
          std::make_shared<const Flow>(Flow{flow.key, flow.mask, *std::move(verdict),
                                            record.ahead_of != nullptr, flow.only_for_hardware}));
  if (record.entry != nullptr || !record.pending.empty()) mover_.Offload(*record.flow);
  if (record.entry != nullptr) record.entry->Reattribute(*record.flow);
  for (const auto& pending : record.pending) pending.entry->Reattribute(*record.flow);
  return true;
}

// Rules that give no flow cost time too, so there is a limit on the tries.
void FlowTable::PlaceAhead(std::vector<RuleAtPort> sources, const Impact& impact, absl::Time now) {
  if (ahead_ >= most_ahead_) return;
  // A rule that matches on registers is seldom reached by all of its packets.
  constexpr size_t kMostWithMetadata = 1024;
  size_t with_metadata = 0;
  impact.ForEachNewPairing([&](const RuleAtPort& source) {
    const bool is_tried = !source.rule->spec.match.metadata || ++with_metadata <= kMostWithMetadata;
    if (is_tried && !source.rule->learned && !needs_no_flow_(source)) sources.push_back(source);
    lock_.Yield();
    return sources.size() < 2 * most_ahead_;
  });
  // Growing by steps would visit every flow each time.
  if (sources.size() > by_match_.size() && ahead_ < most_ahead_) {
    by_match_.reserve(by_match_.size() + std::min(sources.size(), most_ahead_ - ahead_));
  }
  const auto place = [&](const RuleAtPort& source, const FlowPtr& flow) {
    // It could lead a packet into stages that still follow the old rules.
    if (publishing_ > 0 && flow->verdict.IsStaged()) return true;
    // The change has been followed already, without this flow.
    if (!IsCurrent(*flow)) return true;
    Record& record = Add(flow, now);
    SetOrigin(record, source.rule);
    Place(record);
    return ahead_ < most_ahead_;
  };
  constexpr size_t kAtOnce = 1 << 13;
  constexpr size_t kSpareBytes = 64 << 20;  // These flows are the first thing to do without.
  for (absl::Span<const RuleAtPort> left = sources; !left.empty() && ahead_ < most_ahead_;) {
    if (left.size() > kSlice && !CheckMemory(kSpareBytes).ok()) break;
    const std::shared_ptr<const Pipeline> pipeline = pipeline_;
    left.remove_prefix(
        AheadFlows(*pipeline, workers_.Masks(), tiers_).Make(left.subspan(0, kAtOnce), place, [&] {
          lock_.Yield();
          return pipeline_ == pipeline && ahead_ < most_ahead_;
        }));
  }
  if (sources.size() > kSlice) lock_.Unlocked([&] { sources = {}; });
}

}  // namespace flowtier
