#include "controller/flows/flow_table.h"

#include <algorithm>

#include "datapath/base/prefetch.h"
#include "datapath/translate/translate.h"

namespace flowtier {
namespace {

// Of a flattened flow. All its connections have the same packets.
const Dependency& ConnectionOf(const Flow& flow) {
  return *std::ranges::find(flow.verdict.dependencies->state, Dependency::Kind::kConnection,
                            &Dependency::kind);
}

uint32_t PacketsOfConnection(const Flow& flow) {
  return ConnectionTable::Packets(ConnectionOf(flow));
}

}  // namespace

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
          tiers, workers.GetCounters(), state.connections,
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
  const auto current = [&](const Dependency& dependency) { return state_.IsCurrent(dependency); };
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
  RemoveOrphans(now);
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
  if (!verdict.IsStaged() && !verdict.IsFlattened()) rewritten_ |= verdict.basis->rewritten;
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
    if (flow->verdict.IsStaged()) stages_.Add(record);
    if (flow->verdict.IsFlattened()) {
      flattened_.insert(&record);
      record.connection_packets = PacketsOfConnection(*flow);
    }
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
  workers_.SetRevalidating(true);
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
  std::vector<RuleAtPort> sources;  // Whose flows have gone stale.
  std::vector<Record*> to_place;
  const auto is_stale = [&](Record& record) {
    if (impact.MayAffect(*record.flow) && !Revalidate(record, *pipeline, ahead, now)) {
      if (record.ahead_of != nullptr) sources.push_back({record.ahead_of, record.port});
      return true;
    }
    record.wants_placing |= impact.TouchesPorts(*record.flow) || unsettled.contains(record.port);
    if (record.wants_placing) to_place.push_back(&record);
    return false;
  };
  const auto check = [&](Record& record) {
    if (!record.flow->verdict.IsStaged() && is_stale(record)) stale.push_back(&record);
  };
  stale = stages_.FindStale(is_stale);
  if (unsettled.empty() && FindOverlapping(impact, suspects)) {
    suspects.insert(suspects.end(), flattened_.begin(), flattened_.end());
    std::ranges::sort(suspects, {}, &Record::id);
    suspects.erase(std::ranges::unique(suspects).begin(), suspects.end());
    for (Record* record : suspects) check(*record);
  } else {
    records_.ForEach([](const Record& record) { Prefetch(record.flow.get()); }, check);
  }
  Remove(stale, now);
  workers_.SetRevalidating(false);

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
  PlaceAhead(std::move(sources), impact, ahead, now);
}

// A rule that fixes every bit of a mask overlaps only one flow with that mask, which can be looked
// up. That is so with one rule for each flow, where the flows are many. Returns false otherwise.
bool FlowTable::FindOverlapping(const Impact& impact, std::vector<Record*>& found) const {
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
  std::optional<Verdict> verdict =
      record.ahead_of != nullptr ? ahead.Retranslate(flow) : Retranslate(pipeline, flow);
  if (!verdict || verdict->steps != flow.verdict.steps ||
      verdict->NextStage() != flow.verdict.NextStage())
    return false;
  const bool same_rules = verdict->rules == flow.verdict.rules;
  if (!same_rules && TraitsOf(record.tier).replaces_to_reattribute) return false;

  Harvest(record, now);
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
    if (record->flow->verdict.IsStaged()) stages_.Remove(*record);
    flattened_.erase(record);
    by_match_.erase(record);
    records_.Erase(record->id);
  }
  if (!by_match_.empty()) return;
  rewritten_ = {};
  learns_ = false;
}

void FlowTable::RemoveOrphans(absl::Time now) {
  if (const std::vector<Record*> orphans = stages_.TakeOrphans(); !orphans.empty())
    Remove(orphans, now);
}

void FlowTable::Flatten(absl::Span<const FlowKey> packets, bool only_for_hardware, absl::Time now) {
  for (const FlowKey& key : packets) {
    Translation translation = flowtier::Flatten(*pipeline_, key);
    if (!translation.verdict.IsFlattened() || translation.verdict.Uncacheable() != nullptr)
      continue;
    Flow flow = {.key = key,
                 .verdict = std::move(translation.verdict),
                 .only_for_hardware = only_for_hardware};
    flow.mask = workers_.Masks().Of(flow.InPort()).Fit(translation.mask);
    if (tiers_.Candidates(flow).empty()) continue;
    const auto shared = std::make_shared<const Flow>(std::move(flow));
    Record& record = Add(shared, now);
    if (record.flow->only_for_hardware != only_for_hardware && record.tier == TierKind::kUser &&
        record.pending.empty()) {
      SetFlow(record, shared);
      record.wants_placing = true;
    }
    Place(record);
  }
}

// A flattened flow that has no place competes for one by the packets that its connection has.
void FlowTable::FollowConnection(Record& record, absl::Time now) {
  const uint32_t total = PacketsOfConnection(*record.flow);
  const uint32_t packets = total - std::exchange(record.connection_packets, total);
  if (packets == 0 || record.entry != nullptr || !IsCurrent(*record.flow)) return;
  record.packets_in_stages += packets;
  record.last_used = record.last_packet = now;
}

// With no daemon, a connection can go on only by the flows that are there. It may have used any
// that has had a packet since it began, and any that resolved an address for it just before.
bool FlowTable::MayBeNeeded(const Record& record) const {
  const std::optional<absl::Time> oldest = state_.connections.Oldest();
  if (!oldest || record.entry == nullptr || record.last_used < *oldest - kIdleTimeout) return false;
  const Flow& flow = *record.flow;
  return !flow.verdict.steps.empty() &&
         (flow.verdict.IsStaged() || Meets(flow.key, Prerequisite::kArp) ||
          Meets(flow.key, Prerequisite::kNd));
}

// They are kept while a quarter of the table is free, and of its stages. Past that, the longest
// idle go.
void FlowTable::GiveUpIdle(std::vector<Record*> needed, std::vector<Record*>& idle) const {
  if (needed.empty()) return;
  const Room room = tiers_.Find(needed[0]->tier)->RoomFor(needed[0]->port);
  const size_t free = room.Free() + idle.size();
  size_t excess = room.capacity / 4 - std::min<size_t>(free, room.capacity / 4);
  if (excess == 0 && room.short_of_stages) {
    std::erase_if(needed, [](const Record* record) { return !record->flow->verdict.IsStaged(); });
    excess = (needed.size() + 3) / 4;
  }
  excess = std::min(excess, needed.size());
  std::ranges::nth_element(needed, needed.begin() + excess, {}, &Record::last_used);
  idle.insert(idle.end(), needed.begin(), needed.begin() + excess);
}

void FlowTable::TakeBackConnections(absl::Time now) {
  if (!state_.connections.AnyOffloaded()) return;
  absl::flat_hash_set<DependencyKey> in_use;
  const auto note = [&](const Flow& flow) {
    if (!flow.verdict.IsFlattened()) return;
    for (const Dependency& dependency : flow.verdict.dependencies->state)
      in_use.insert(dependency.key);
  };
  for (const Record* record : flattened_) {
    if (record->entry != nullptr || !record->pending.empty()) note(*record->flow);
  }
  mover_.ForEachDraining(note);
  state_.connections.TakeBack(in_use, now);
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
  std::vector<Record*> needed;    // Though idle.
  std::vector<Record*> promoted;  // Whose packets have all stopped coming to the workers.
  Flatten(workers_.Inbox().TakeHeavy(), /*only_for_hardware=*/false, now);
  for (Record* record : flattened_) {
    FollowConnection(*record, now);
    if (!IsCurrent(*record->flow)) state_.changes.Announce(ConnectionOf(*record->flow).key);
  }
  placer_.BeginRound(now);
  Collect(now, [&](Record& record) {
    if ((record.entry == nullptr && record.pending.empty()) ||
        (record.ahead_of != nullptr && needs_no_flow_({record.ahead_of, record.port}))) {
      SetOrigin(record, nullptr);
    }
    if (record.ahead_of == nullptr && now - record.last_used >= kIdleTimeout) {
      return (MayBeNeeded(record) ? needed : idle).push_back(&record);
    }
    placer_.Observe(record);
    if (record.entry != nullptr && !record.copies.empty() && record.copies_used <= since) {
      promoted.push_back(&record);
    }
  });
  GiveUpIdle(std::move(needed), idle);
  Remove(idle, now);
  EvictCopies(promoted, now);
  tiers_.ForEach([&](Tier& tier) { tier.Maintain(now); });
  placer_.FinishRound();
  RemoveOrphans(now);
  TakeBackConnections(now);
  tiers_.ForEach([](Tier& tier) { tier.ReadCounters(false); });
}

bool FlowTable::NeedsRounds() const {
  return !mover_.Still() || state_.connections.AnyOffloaded() ||
         std::ranges::any_of(kTierTraits, [&](const TierTraits& tier) {
           return tier.polls_counters && Traffic(tier.kind).flows > 0;
         });
}

void FlowTable::ForEach(absl::FunctionRef<void(const FlowStatus&)> visit) const {
  records_.ForEach(visit);
}

// A flattened flow without a place has no packets.
const FlowStatus* FlowTable::Find(const FlowKey& key, const Stage* stage) const {
  const FlowStatus* best = nullptr;
  for (const bool flattened : {false, true}) {
    Flow probe = {.key = key};
    if (flattened) probe.verdict.dependencies = Boxed(Dependencies{.flattened = true});
    for (auto& mask : workers_.Masks().Of(probe.InPort(), stage).InUse()) {
      probe.mask = std::move(mask);
      const auto found = by_match_.find(probe);
      if (found == by_match_.end() || (flattened && (*found)->entry == nullptr)) continue;
      if (best == nullptr || (*found)->tier < best->tier) best = *found;
    }
  }
  return best;
}

}  // namespace flowtier
