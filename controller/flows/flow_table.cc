#include "controller/flows/flow_table.h"

#include <algorithm>

#include "datapath/base/clock.h"
#include "datapath/base/prefetch.h"
#include "datapath/translate/translate.h"

namespace flowtier {

FlowTable::FlowTable(FairMutex& lock, Workers& workers, State& state, const TierList& tiers,
                     NeedsNoFlow needs_no_flow, size_t most_ahead, Observer observer,
                     std::function<void()> commit_counts)
    : lock_(lock),
      workers_(workers),
      state_(state),
      tiers_(tiers),
      needs_no_flow_(std::move(needs_no_flow)),
      most_ahead_(most_ahead),
      observer_(std::move(observer)),
      commit_counts_(std::move(commit_counts)),
      mover_(
          tiers, workers.GetCounters(), state.connections,
          [this](const PlacedFlow& flow) { observer_(static_cast<const Record&>(flow), false); },
          std::bind_front(&FlowTable::Relearn, this)),
      placer_(tiers, mover_) {}

// The workers must let go of the flows before they are freed.
FlowTable::~FlowTable() { workers_.Stop(); }

// Filters keep their places. The BPF table is this daemon's own, so those flows are placed anew.
void FlowTable::Inherit(const std::shared_ptr<const Pipeline>& pipeline,
                        std::vector<Inheritance> inherited, absl::Time now) {
  workers_.Publish(pipeline_ = pipeline);
  retranslator_.emplace(*pipeline, workers_.Masks(), tiers_);
  by_match_.reserve(inherited.size());
  std::vector<Record*> to_place;
  for (size_t next = kPrefetchDistance; auto& [tier, old, counted_as] : inherited) {
    if (next < inherited.size() && inherited[next].old.flow != nullptr)
      by_match_.prefetch(*inherited[next].old.flow);
    ++next;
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

void FlowTable::Adopt(absl::Time now) {
  for (auto& cached : TakeNewFlows(now)) Place(Add(std::move(cached), now));
  RemoveOrphans(now);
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
    Relearn(*cached->GetFlow(), cached->LastArrival());
  }
  return flows;
}

// With null, it only takes the record out of the index.
void FlowTable::SetFlow(Record& record, FlowPtr flow) {
  if (record.flow != nullptr && record.flow->verdict.dependencies) {
    for (const Dependency& dependency : record.flow->verdict.dependencies->state)
      by_dependency_.erase({dependency.key, &record});
  }
  if (record.flow != nullptr) by_port_.Remove(record.id, *record.flow);
  summaries_.Set(record.id, flow != nullptr ? FlowSummary::Of(*flow, *pipeline_) : FlowSummary());
  if (flow == nullptr) return;
  record.flow = std::move(flow);
  by_port_.Add(record.id, *record.flow);
  const Verdict& verdict = record.flow->verdict;
  if (!verdict.IsStaged() && !verdict.IsFlattened()) rewritten_ |= verdict.basis->rewritten;
  if (!verdict.dependencies) return;
  learns_ |= !verdict.dependencies->learned.empty();
  for (const Dependency& dependency : verdict.dependencies->state)
    by_dependency_.insert({dependency.key, &record});
}

FlowTable::Record& FlowTable::Add(const FlowPtr& flow, absl::Time now) {
  return **by_match_.lazy_emplace(*flow, [&](const auto& construct) {
    const Id id = records_.Add();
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

void FlowTable::Relearn(const Flow& flow, uint64_t arrival) const {
  if (arrival != 0) flowtier::Relearn(*pipeline_, flow, arrival, MonotonicNow());
}

void FlowTable::EvictCopies(absl::Span<Record* const> records, absl::Time now) {
  std::vector<CachedFlow*> copies;
  for (const Record* record : records) {
    for (const Copy& copy : record->copies) copies.push_back(copy.cached.get());
  }
  workers_.Evict(copies);
  for (Record* record : records) {
    Harvest(*record, now);
    for (const Copy& copy : record->copies) Relearn(*record->flow, copy.cached->LastArrival());
    record->copies.clear();
  }
}

void FlowTable::Remove(absl::Span<Record* const> records, absl::Time now) {
  for (Record* record : records) mover_.Release(*record);
  EvictCopies(records, now);
  for (Record* record : records) {
    observer_(*record, true);
    placer_.Forget(*record);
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

void FlowTable::InSlices(absl::Span<const Id> ids,
                         absl::FunctionRef<void(std::vector<Record*>)> visit) {
  for (size_t start = 0; start < ids.size(); start += kSlice) {
    lock_.Yield();
    std::vector<Record*> records;
    for (const Id id : ids.subspan(start, kSlice)) {
      if (Record* record = records_.Find(id)) Prefetch(records.emplace_back(record));
    }
    for (const Record* record : records) Prefetch(record->flow.get());
    visit(std::move(records));
  }
}

void FlowTable::RemoveIf(absl::Span<const Id> ids, absl::FunctionRef<bool(Record&)> unwanted,
                         absl::Time now) {
  InSlices(ids, [&](std::vector<Record*> records) {
    std::erase_if(records, [&](Record* record) { return !unwanted(*record); });
    Remove(records, now);
  });
}

void FlowTable::RemoveOrphans(absl::Time now) {
  for (std::vector<Id> ids;; ids.clear()) {
    for (const Record* orphan : stages_.Orphans()) ids.push_back(orphan->id);
    if (ids.empty()) return;
    RemoveIf(ids, [&](const Record& record) { return stages_.IsOrphan(record); }, now);
  }
}

void FlowTable::ForEach(absl::FunctionRef<void(Id, const FlowStatus&)> visit) const {
  for (size_t chunk = 0; chunk < records_.Chunks(); ++chunk) {
    records_.ForEachIn(chunk, [&](const Record& record) { visit(record.id, record); });
    lock_.Yield();
  }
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
