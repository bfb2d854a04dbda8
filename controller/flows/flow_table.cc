#include "controller/flows/flow_table.h"

#include <algorithm>

#include "datapath/base/prefetch.h"
#include "datapath/translate/translate.h"

namespace flowtier {

FlowTable::FlowTable(Workers& workers, State& state, const TierList& tiers,
                     NeedsNoFlow needs_no_flow, size_t most_ahead, Observer observer,
                     std::function<void()> commit_counts)
    : workers_(workers),
      state_(state),
      tiers_(tiers),
      needs_no_flow_(std::move(needs_no_flow)),
      most_ahead_(most_ahead),
      observer_(std::move(observer)),
      commit_counts_(std::move(commit_counts)),
      mover_(
          tiers, workers.GetCounters(),
          [this](const PlacedFlow& flow) { observer_(static_cast<const Record&>(flow), false); }),
      placer_(tiers, mover_) {}

// The workers must let go of the flows before they are freed.
FlowTable::~FlowTable() { workers_.Stop(); }

// Filters keep their places. The BPF table is this daemon's own, so those flows are placed anew.
void FlowTable::Inherit(const std::shared_ptr<const Pipeline>& pipeline,
                        std::vector<Inheritance> inherited, absl::Time now) {
  workers_.Publish(pipeline_ = pipeline);
  by_match_.reserve(inherited.size());
  std::vector<Record*> to_place;
  for (auto& [tier, old, counted_as] : inherited) {
    Record* record = old.flow != nullptr ? &Add(old.flow, now) : nullptr;
    if (record != nullptr) to_place.push_back(record);
    if (record != nullptr && old.flow->ahead && ahead_ < most_ahead_) {
      SetOrigin(*record, old.flow->verdict.rules.back());
    }
    if (old.runs && record->entry == nullptr) {
      mover_.Adopt(*record, tier, std::move(old.entry));
    } else {
      mover_.Dismiss(std::move(counted_as), std::move(old.entry));
    }
  }
  for (size_t i = 0; i < to_place.size(); ++i) {
    if (i + kPrefetchDistance < to_place.size())
      Prefetch(to_place[i + kPrefetchDistance]->flow.get());
    Place(*to_place[i]);
  }
}

void FlowTable::PlaceAhead(const Pipeline& pipeline, const Impact& impact, absl::Time now) {
  AheadFlows ahead(pipeline, workers_.Masks(), tiers_);
  PlaceAhead({}, impact, ahead, now);
}

void FlowTable::Adopt(absl::Time now) {
  for (auto& cached : TakeNewFlows(now)) Place(Add(std::move(cached), now));
}

void FlowTable::Enforce(absl::Time now) {
  workers_.Ping();  // So that none is still making a flow from what has changed.
  Adopt(now);
  mover_.Invalidate([&](const Flow& flow) { return !IsCurrent(flow); });
}

bool FlowTable::IsCurrent(const Flow& flow) const {
  const auto current = [&](const Dependency& dependency) {
    return state_.changes.IsCurrent(dependency);
  };
  return !flow.verdict.dependencies ||
         std::ranges::all_of(flow.verdict.dependencies->state, current);
}

// One that a change has overtaken on its way here is thrown away. Its next packet makes another.
std::vector<std::unique_ptr<CachedFlow>> FlowTable::TakeNewFlows(absl::Time now) {
  std::vector<std::unique_ptr<CachedFlow>> taken = workers_.Inbox().Take();
  FollowState(now);  // After that, so that none of them joins a record that is older.
  std::vector<std::unique_ptr<CachedFlow>> flows;
  std::vector<std::unique_ptr<CachedFlow>> overtaken;
  std::vector<CachedFlow*> to_evict;
  for (auto& cached : taken) {
    const bool current = IsCurrent(*cached->GetFlow());
    if (!current) to_evict.push_back(cached.get());
    (current ? flows : overtaken).push_back(std::move(cached));
  }
  workers_.Evict(to_evict);
  for (const CachedFlow* cached : to_evict) {
    workers_.GetCounters().Credit(cached->GetFlow()->InPort(), cached->GetFlow()->verdict,
                                  cached->Read());
  }
  return flows;
}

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
  AheadFlows ahead(*pipeline_, workers_.Masks(), tiers_);
  std::erase_if(suspects, [&](Record* record) {
    const bool kept = Revalidate(*record, *pipeline_, ahead, now);
    if (kept) Place(*record);
    return kept;
  });
  Remove(suspects, now);
}

// With null, it only takes the record out of the index.
void FlowTable::SetFlow(Record& record, FlowPtr flow) {
  if (record.flow != nullptr && record.flow->verdict.dependencies) {
    for (const Dependency& dependency : record.flow->verdict.dependencies->state)
      by_dependency_.erase({dependency.key, &record});
  }
  if (flow == nullptr) return;
  record.flow = std::move(flow);
  const Verdict& verdict = record.flow->verdict;
  rewritten_ |= verdict.basis->rewritten;
  if (!verdict.dependencies) return;
  learns_ |= !verdict.dependencies->learned.empty();
  for (const Dependency& dependency : verdict.dependencies->state)
    by_dependency_.insert({dependency.key, &record});
}

FlowTable::Record& FlowTable::Add(const FlowPtr& flow, absl::Time now) {
  return **by_match_.lazy_emplace(*flow, [&](const auto& construct) {
    const Slab<Record>::Id id = records_.Add();
    Record& record = records_[id];
    record.id = id;
    SetFlow(record, flow);
    record.last_used = now;
    mover_.Admit(record);
    construct(&record);
  });
}

FlowTable::Record& FlowTable::Add(std::unique_ptr<CachedFlow> cached, absl::Time now) {
  Record& record = Add(cached->GetFlow(), now);
  record.copies.push_back({std::move(cached)});
  record.last_used = record.last_packet = record.copies_used = now;
  return record;
}

void FlowTable::Place(Record& record) {
  if (std::exchange(record.wants_placing, false)) mover_.Place(record);
}

void FlowTable::SetOrigin(Record& record, RulePtr rule) {
  ahead_ += (rule != nullptr) - (record.ahead_of != nullptr);
  record.ahead_of = std::move(rule);
}

void FlowTable::Publish(const std::shared_ptr<const Pipeline>& pipeline, const Impact& impact,
                        absl::Time now) {
  workers_.Publish(pipeline_ = pipeline);
  absl::flat_hash_set<PortId> unsettled;  // Ports whose flows a tier wants placed again.
  tiers_.ForEach([&](Tier& tier) {
    for (const PortId port : tier.SetPipeline(*pipeline)) unsettled.insert(port);
  });
  // Flows from the old pipeline join the table, to be checked with the rest before any is placed.
  std::vector<std::unique_ptr<CachedFlow>> fresh = TakeNewFlows(now);
  std::vector<Record*> suspects;
  for (auto& cached : fresh) {
    if (cached->Generation() == pipeline->Generation()) continue;
    suspects.push_back(&Add(std::move(cached), now));
  }

  AheadFlows ahead(*pipeline, workers_.Masks(), tiers_);
  std::vector<Record*> stale;
  std::vector<RuleAtPort> orphans;  // Whose flows have gone stale.
  std::vector<Record*> to_place;
  const auto check = [&](Record& record) {
    if (impact.MayAffect(*record.flow) && !Revalidate(record, *pipeline, ahead, now)) {
      stale.push_back(&record);
      if (record.ahead_of != nullptr) orphans.push_back({record.ahead_of, record.port});
      return;
    }
    record.wants_placing |= impact.TouchesPorts(*record.flow) || unsettled.contains(record.port);
    if (record.wants_placing) to_place.push_back(&record);
  };
  if (unsettled.empty() && FindOverlapping(impact, suspects)) {
    std::ranges::sort(suspects, {}, &Record::id);
    suspects.erase(std::ranges::unique(suspects).begin(), suspects.end());
    for (Record* record : suspects) check(*record);
  } else {
    records_.ForEach([](const Record& record) { Prefetch(record.flow.get()); }, check);
  }
  Remove(stale, now);

  if (impact.AnyPort()) tiers_.ForEach([](Tier& tier) { tier.PortsChanged(); });
  for (Record* record : to_place) {
    mover_.LeaveIfFailed(*record);
    record->failures = {};
    Place(*record);
  }
  mover_.Invalidate([&](const Flow& flow) {
    return impact.MayAffect(flow) || unsettled.contains(flow.InPort());
  });
  for (auto& cached : fresh) {
    if (cached != nullptr) Place(Add(std::move(cached), now));
  }
  PlaceAhead(std::move(orphans), impact, ahead, now);
}

// A rule that fixes every bit of a mask overlaps only one flow with that mask, which can be looked
// up. That is so with one rule for each flow, where the flows are many. Returns false otherwise.
bool FlowTable::FindOverlapping(const Impact& impact, std::vector<Record*>& found) const {
  // A rule may then matter to any port's flows.
  if (rewritten_.in_port != 0 || learns_) return false;
  return impact.ForEachChangedPairing([&](const RuleAtPort& pairing) {
    Flow probe = {.key = pairing.rule->spec.match.value};
    probe.key.in_port = htons(Raw(pairing.port));
    FlowKey fixed = pairing.rule->spec.match.mask & ~rewritten_;
    fixed.in_port = 0xffff;
    for (auto& mask : workers_.Masks().InUse(pairing.port)) {
      if (!fixed.Covers(*mask)) return false;
      probe.mask = std::move(mask);
      if (const auto record = by_match_.find(probe); record != by_match_.end())
        found.push_back(*record);
    }
    return true;
  });
}

// Rules that give no flow cost time too, so there is a limit on the tries.
void FlowTable::PlaceAhead(std::vector<RuleAtPort> sources, const Impact& impact, AheadFlows& ahead,
                           absl::Time now) {
  if (ahead_ >= most_ahead_) return;
  impact.ForEachNewPairing([&](const RuleAtPort& source) {
    if (!source.rule->learned && !needs_no_flow_(source)) sources.push_back(source);
    return sources.size() < 2 * most_ahead_;
  });
  // Growing by steps would visit every flow each time.
  if (sources.size() > by_match_.size()) {
    by_match_.reserve(by_match_.size() + std::min(sources.size(), most_ahead_ - ahead_));
  }
  ahead.Make(sources, [&](const RuleAtPort& source, const FlowPtr& flow) {
    Record& record = Add(flow, now);
    SetOrigin(record, source.rule);
    Place(record);
    return ahead_ < most_ahead_;
  });
}

// A flow that still does the right thing stays where it is, and so misses no packet, even if it now
// does so on behalf of other rules.
bool FlowTable::Revalidate(Record& record, const Pipeline& pipeline, AheadFlows& ahead,
                           absl::Time now) {
  const Flow& flow = *record.flow;
  if (pipeline.FindPort(flow.InPort()) == nullptr) return false;
  std::optional<Verdict> verdict;
  if (record.ahead_of != nullptr) {
    verdict = ahead.Retranslate(flow);
  } else if (Translation fresh = Translate(pipeline, flow.key); flow.mask->Covers(fresh.mask)) {
    verdict = std::move(fresh.verdict);
  }
  if (!verdict || verdict->Uncacheable() != nullptr || verdict->steps != flow.verdict.steps)
    return false;
  const bool same_rules = verdict->rules == flow.verdict.rules;
  if (!same_rules && TraitsOf(record.tier).replaces_to_reattribute) return false;

  Harvest(record, now);
  if (std::ranges::count(verdict->rules, record.ahead_of) == 0) SetOrigin(record, nullptr);
  // The tiers may answer differently about other rules, with their pins and timeouts.
  record.wants_placing |= !same_rules || verdict->basis->consulted != flow.verdict.basis->consulted;
  SetFlow(record, std::make_shared<const Flow>(
                      Flow{flow.key, flow.mask, *std::move(verdict), record.ahead_of != nullptr}));
  if (record.entry != nullptr) record.entry->Reattribute(*record.flow);
  for (const auto& pending : record.pending) pending.entry->Reattribute(*record.flow);
  return true;
}

void FlowTable::EvictCopies(absl::Span<Record* const> records, absl::Time now) {
  std::vector<CachedFlow*> copies;
  for (const Record* record : records) {
    for (const Copy& copy : record->copies) copies.push_back(copy.cached.get());
  }
  workers_.Evict(copies);
  for (Record* record : records) {
    Harvest(*record, now);
    record->copies.clear();
  }
}

void FlowTable::Remove(absl::Span<Record* const> records, absl::Time now) {
  for (Record* record : records) mover_.Release(*record);
  EvictCopies(records, now);
  for (Record* record : records) {
    observer_(*record, true);
    SetOrigin(*record, nullptr);
    SetFlow(*record, nullptr);
    by_match_.erase(record);
    records_.Erase(record->id);
  }
  if (!by_match_.empty()) return;
  rewritten_ = {};
  learns_ = false;
}

void FlowTable::Harvest(Record& record, absl::Time now) {
  Counts counts;
  for (Copy& copy : record.copies) {
    const Counts total = copy.cached->Read();
    counts += total - std::exchange(copy.harvested, total);
  }
  if (counts.packets != 0) record.copies_used = now;
  counts += Mover::Harvest(record);
  const bool in_use =
      counts != Counts{} || (record.entry != nullptr && !record.entry->HasCounters());
  if (!in_use) return;
  record.last_used = now;
  if (const Boxed<Dependencies>& dependencies = record.flow->verdict.dependencies) {
    for (const Dependency& dependency : dependencies->state) state_.Renew(dependency, now);
    for (const RulePtr& rule : dependencies->learned) rule->relearned = true;
  }
  if (counts == Counts{}) return;
  record.last_packet = now;
  record.counts += counts;
  workers_.GetCounters().Credit(record.port, record.flow->verdict, counts);
}

void FlowTable::Harvest(absl::Time now) {
  tiers_.ForEach([wait = !tiers_.InDriver()](Tier& tier) { tier.ReadCounters(wait); });
  Collect(now, [](const Record& /*record*/) {});
}

void FlowTable::Collect(absl::Time now, absl::FunctionRef<void(Record&)> visit) {
  Adopt(now);
  Poll(now);
  mover_.HarvestDraining();
  records_.ForEach(
      [](const Record& record) {
        if (record.entry != nullptr) Prefetch(record.entry.get(), Tier::Entry::kHotBytes);
        for (const Copy& copy : record.copies) Prefetch(copy.cached.get());
      },
      [](const Record& record) {
        if (record.entry != nullptr) record.entry->Prefetch();
      },
      [&](Record& record) {
        Harvest(record, now);
        if (mover_.LeaveIfFailed(record)) mover_.Place(record);
        visit(record);
      });
  commit_counts_();
  mover_.RetireDrained();
}

void FlowTable::Maintain(absl::Time now) {
  const absl::Time since = std::exchange(last_maintained_, now);
  std::vector<Record*> idle;
  std::vector<Record*> promoted;  // Whose packets have all stopped coming to the workers.
  placer_.BeginRound(now);
  Collect(now, [&](Record& record) {
    if ((record.entry == nullptr && record.pending.empty()) ||
        (record.ahead_of != nullptr && needs_no_flow_({record.ahead_of, record.port}))) {
      SetOrigin(record, nullptr);
    }
    if (record.ahead_of == nullptr && now - record.last_used >= kIdleTimeout) {
      return idle.push_back(&record);
    }
    placer_.Observe(record);
    if (record.entry != nullptr && !record.copies.empty() && record.copies_used <= since) {
      promoted.push_back(&record);
    }
  });
  Remove(idle, now);
  EvictCopies(promoted, now);
  tiers_.ForEach([&](Tier& tier) { tier.Maintain(now); });
  placer_.FinishRound();
  tiers_.ForEach([](Tier& tier) { tier.ReadCounters(false); });
}

bool FlowTable::NeedsRounds() const {
  return !mover_.Still() || std::ranges::any_of(kTierTraits, [&](const TierTraits& tier) {
    return tier.polls_counters && Traffic(tier.kind).flows > 0;
  });
}

void FlowTable::ForEach(absl::FunctionRef<void(const FlowStatus&)> visit) const {
  records_.ForEach(visit);
}

const FlowStatus* FlowTable::Find(const FlowKey& key) const {
  const FlowStatus* best = nullptr;
  for (auto& mask : workers_.Masks().InUse(PortId{ntohs(key.in_port)})) {
    const auto found = by_match_.find(Flow{key, std::move(mask)});
    if (found != by_match_.end() && (best == nullptr || (*found)->tier < best->tier)) {
      best = *found;
    }
  }
  return best;
}

}  // namespace flowtier
