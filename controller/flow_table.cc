#include "controller/flow_table.h"

#include "datapath/translate.h"

namespace flowtier {

// The workers must let go of the flows before they are freed.
FlowTable::~FlowTable() { workers_.Stop(); }

void FlowTable::Adopt(absl::Time now) {
  for (auto& cached : workers_.Inbox().Take()) Place(Add(std::move(cached), now));
}

FlowTable::Record& FlowTable::Add(std::unique_ptr<CachedFlow> cached, absl::Time now) {
  auto found = records_.find(*cached->GetFlow());
  if (found == records_.end()) {
    auto record = std::make_unique<Record>();
    record->flow = cached->GetFlow();
    found = records_.insert(std::move(record)).first;
    ++flows_in_[static_cast<size_t>(TierKind::kUser)];
  }
  Record& record = **found;
  record.copies.push_back({std::move(cached)});
  record.last_used = record.copies_used = now;
  return record;
}

void FlowTable::Publish(const std::shared_ptr<const Pipeline>& pipeline, const Impact& impact,
                        absl::Time now) {
  workers_.Publish(pipeline);
  // Flows from the old pipeline join the table, to be checked with the rest before any is placed.
  std::vector<std::unique_ptr<CachedFlow>> fresh = workers_.Inbox().Take();
  for (auto& cached : fresh) {
    if (cached->Generation() != pipeline->Generation()) Add(std::move(cached), now);
  }

  std::vector<Record*> stale;
  std::vector<Record*> to_place;
  for (const auto& record : records_) {
    if (impact.MayAffect(*record->flow) && !Revalidate(*record, *pipeline, now)) {
      stale.push_back(record.get());
      continue;
    }
    if (impact.TouchesPorts(*record->flow)) record->wants_move = true;
    if (record->wants_move) to_place.push_back(record.get());
  }
  Remove(stale, now);

  for (Record* record : to_place) Place(*record);
  for (auto& cached : fresh) {
    if (cached != nullptr) Place(Add(std::move(cached), now));
  }
}

// A flow that still does the right thing stays where it is, and so misses no packet, even if it now
// does so on behalf of other rules.
bool FlowTable::Revalidate(Record& record, const Pipeline& pipeline, absl::Time now) {
  const Flow& flow = *record.flow;
  if (pipeline.FindPort(flow.InPort()) == nullptr) return false;
  Translation fresh = Translate(pipeline, flow.key);
  if (!flow.mask->Covers(fresh.mask) || fresh.verdict.steps != flow.verdict.steps) return false;

  Harvest(record, now);
  auto updated = std::make_shared<const Flow>(Flow{flow.key, flow.mask, std::move(fresh.verdict)});
  record.wants_move |= updated->Pin() != flow.Pin();
  record.flow = std::move(updated);
  return true;
}

void FlowTable::Place(Record& record) {
  if (!std::exchange(record.wants_move, false)) return;
  record.failure = absl::OkStatus();
  for (Tier* tier : placement_.Candidates(*record.flow)) {
    if (tier->Kind() == record.tier) return;
    auto entry = tier->Install(*record.flow);
    if (entry.ok()) return Move(record, tier->Kind(), *std::move(entry));
    record.failure = entry.status();
  }
  if (record.tier != TierKind::kUser) Move(record, TierKind::kUser, nullptr);
}

// The new entry is running before the old one stops.
void FlowTable::Move(Record& record, TierKind tier, std::unique_ptr<Tier::Entry> entry) {
  Withdraw(record);
  record.entry = std::move(entry);
  record.tier = tier;
  ++flows_in_[static_cast<size_t>(tier)];
  observer_(record, false);
}

void FlowTable::Withdraw(Record& record) {
  --flows_in_[static_cast<size_t>(record.tier)];
  if (record.entry == nullptr) return;
  record.entry->Withdraw();
  const Counts counts = record.entry->Harvest();
  record.counts += counts;
  Credit(*record.flow, counts);
  draining_.push_back({record.flow, std::move(record.entry)});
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
  for (Record* record : records) Withdraw(*record);
  EvictCopies(records, now);
  for (Record* record : records) {
    observer_(*record, true);
    records_.erase(records_.find(*record->flow));
  }
}

void FlowTable::Credit(const Flow& flow, Counts counts) {
  if (counts != Counts{}) workers_.GetLedger().Credit(flow.InPort(), flow.verdict, counts);
}

void FlowTable::Harvest(Record& record, absl::Time now) {
  Counts counts;
  for (Copy& copy : record.copies) {
    const Counts total = copy.cached->Read();
    counts += total - std::exchange(copy.harvested, total);
  }
  if (counts.packets != 0) record.copies_used = now;
  if (record.entry != nullptr) counts += record.entry->Harvest();
  if (counts.packets != 0) record.last_used = now;
  record.counts += counts;
  Credit(*record.flow, counts);
}

void FlowTable::Harvest(absl::Time now) {
  Adopt(now);
  for (const auto& record : records_) Harvest(*record, now);
  std::erase_if(draining_, [&](const Draining& draining) {
    const bool last = draining.entry->Settled();
    Credit(*draining.flow, draining.entry->Harvest());
    return last;
  });
}

void FlowTable::Maintain(absl::Time now) {
  Harvest(now);
  const absl::Time since = std::exchange(last_maintained_, now);
  std::vector<Record*> idle;
  std::vector<Record*> promoted;  // Whose packets have all stopped coming to the workers.
  std::vector<Record*> waiting;
  for (const auto& record : records_) {
    if (now - record->last_used >= kIdleTimeout) {
      idle.push_back(record.get());
      continue;
    }
    if (record->entry != nullptr && !record->copies.empty() && record->copies_used <= since) {
      promoted.push_back(record.get());
    }
    if (!record->failure.ok() && record->last_used > since) waiting.push_back(record.get());
  }
  Remove(idle, now);
  EvictCopies(promoted, now);
  for (Record* record : waiting) {
    if (!placement_.AnyRoom()) break;
    record->wants_move = true;
    Place(*record);
  }
  for (const TierSlot& slot : placement_.Tiers()) {
    if (slot.tier != nullptr) slot.tier->Maintain();
  }
}

void FlowTable::ForEach(absl::FunctionRef<void(const FlowStatus&)> visit) const {
  for (const auto& record : records_) visit(*record);
}

}  // namespace flowtier
