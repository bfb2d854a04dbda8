#include "controller/flow_table.h"

#include <algorithm>

#include "datapath/translate.h"

namespace flowtier {
namespace {

const absl::Status& BeingInstalled() {
  static const auto* const kStatus =
      new absl::Status(absl::UnavailableError("it is being installed"));
  return *kStatus;
}

}  // namespace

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
  record.last_used = record.last_packet = record.copies_used = now;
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

  if (impact.AnyPort()) placement_.ForEachTier([](Tier& tier) { tier.PortsChanged(); });
  for (Record* record : to_place) {
    LeaveIfFailed(*record);
    record->failures = {};
    record->wants_move = true;
    Place(*record);
  }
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
  // A filter's counts come late, and would go to the wrong rules.
  if (record.tier == TierKind::kTc && fresh.verdict.rules != flow.verdict.rules) return false;

  Harvest(record, now);
  auto updated = std::make_shared<const Flow>(Flow{flow.key, flow.mask, std::move(fresh.verdict)});
  // The tiers may answer differently about other rules, with their pins and timeouts.
  record.wants_move |= updated->verdict.rules != flow.verdict.rules ||
                       updated->verdict.consulted != flow.verdict.consulted;
  record.flow = std::move(updated);
  return true;
}

// Tries the tiers from the best down, until one runs the flow. Those that have failed it are
// skipped.
void FlowTable::Place(Record& record) {
  if (!std::exchange(record.wants_move, false)) return;
  absl::InlinedVector<TierKind, 4> awaited;
  TierKind best = TierKind::kUser;
  std::unique_ptr<Tier::Entry> running;
  for (Tier* tier : placement_.Candidates(*record.flow)) {
    const TierKind kind = tier->Kind();
    if (kind == record.tier) {
      best = kind;
      break;
    }
    if (std::ranges::count(record.pending, kind, &Pending::tier) == 0) {
      if (!record.failures[kind].ok()) continue;
      auto entry = tier->Install(record.flow);
      record.failures[kind] = entry.status();
      if (!entry.ok()) continue;
      if ((*entry)->Outcome()) {
        best = kind;
        running = *std::move(entry);
        break;
      }
      record.pending.push_back({kind, *std::move(entry)});
      with_pending_.insert(&record);
    }
    record.failures[kind] = BeingInstalled();
    awaited.push_back(kind);
  }
  DropPending(record, [&](TierKind tier) { return std::ranges::count(awaited, tier) == 0; });
  if (best != record.tier) Move(record, best, std::move(running));
}

// The new entry is running before the old one stops.
void FlowTable::Move(Record& record, TierKind tier, std::unique_ptr<Tier::Entry> entry) {
  Drain(record, std::exchange(record.entry, std::move(entry)));
  --flows_in_[static_cast<size_t>(std::exchange(record.tier, tier))];
  ++flows_in_[static_cast<size_t>(tier)];
  observer_(record, false);
}

void FlowTable::Drain(Record& record, std::unique_ptr<Tier::Entry> entry) {
  if (entry == nullptr) return;
  entry->Withdraw();
  const Counts counts = entry->Harvest();
  record.counts += counts;
  Credit(*record.flow, counts);
  draining_.push_back({record.flow, std::move(entry)});
}

void FlowTable::DropPending(Record& record, absl::FunctionRef<bool(TierKind)> unwanted) {
  if (record.pending.empty()) return;
  for (Pending& pending : record.pending) {
    if (!unwanted(pending.tier)) continue;
    if (record.failures[pending.tier] == BeingInstalled()) record.failures[pending.tier] = {};
    Drain(record, std::move(pending.entry));
  }
  std::erase_if(record.pending, [](const Pending& pending) { return pending.entry == nullptr; });
  if (record.pending.empty()) with_pending_.erase(&record);
}

// Every pending entry is for a better tier than the flow's. Place drops those that no longer are.
void FlowTable::Resolve(Record& record) {
  const auto done = std::ranges::find_if(
      record.pending, [](const Pending& pending) { return pending.entry->Outcome().has_value(); });
  if (done == record.pending.end()) return;
  const TierKind tier = done->tier;
  record.failures[tier] = *done->entry->Outcome();
  if (record.failures[tier].ok()) Move(record, tier, std::move(done->entry));
  DropPending(record, [&](TierKind other) { return other == tier; });
  record.wants_move = true;
  Place(record);
  Resolve(record);
}

void FlowTable::Poll(absl::Time now) {
  placement_.ForEachTier([&](Tier& tier) { tier.Poll(now); });
  for (Record* record : std::vector(with_pending_.begin(), with_pending_.end())) Resolve(*record);
}

// Returns whether the flow's entry had stopped running, in which case it needs placing again.
bool FlowTable::LeaveIfFailed(Record& record) {
  if (record.entry == nullptr || record.entry->Outcome()->ok()) return false;
  record.failures[record.tier] = *record.entry->Outcome();
  Move(record, TierKind::kUser, nullptr);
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
  for (Record* record : records) {
    DropPending(*record, [](TierKind /*any*/) { return true; });
    Drain(*record, std::move(record->entry));
    --flows_in_[static_cast<size_t>(record->tier)];
  }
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
  for (const Pending& pending : record.pending) counts += pending.entry->Harvest();
  if (counts.packets != 0) record.last_packet = now;
  if (counts.packets != 0 || (record.entry != nullptr && !record.entry->HasCounters()))
    record.last_used = now;
  record.counts += counts;
  Credit(*record.flow, counts);
}

void FlowTable::Harvest(absl::Time now) {
  placement_.ForEachTier([wait = !placement_.InDriver()](Tier& tier) { tier.ReadCounters(wait); });
  Collect(now);
}

void FlowTable::Collect(absl::Time now) {
  Adopt(now);
  Poll(now);
  for (const auto& record : records_) {
    Harvest(*record, now);
    record->wants_move |= LeaveIfFailed(*record);
    Place(*record);
  }
  std::erase_if(draining_, [&](const Draining& draining) {
    const bool last = draining.entry->Settled();
    Credit(*draining.flow, draining.entry->Harvest());
    return last;
  });
}

// Want of room costs nothing to check. Other failures wait, for longer each time.
bool FlowTable::MayRetry(Record& record, const absl::Status& failure, absl::Time now) {
  if (failure.ok() || absl::IsUnimplemented(failure) || failure == BeingInstalled()) return false;
  if (absl::IsResourceExhausted(failure)) return true;
  if (!record.retry_at) record.retry_at = now + record.retry_pause;
  if (now < *record.retry_at) return false;
  record.retry_at.reset();
  record.retry_pause = std::min(2 * record.retry_pause, absl::Minutes(1));
  return true;
}

void FlowTable::Maintain(absl::Time now) {
  Collect(now);
  const absl::Time since = std::exchange(last_maintained_, now);
  std::vector<Record*> idle;
  std::vector<Record*> promoted;  // Whose packets have all stopped coming to the workers.
  std::vector<Record*> used;
  for (const auto& record : records_) {
    if (now - record->last_used >= kIdleTimeout) {
      idle.push_back(record.get());
      continue;
    }
    if (record->entry != nullptr && !record->copies.empty() && record->copies_used <= since) {
      promoted.push_back(record.get());
    }
    if (record->last_packet > since) used.push_back(record.get());
  }
  Remove(idle, now);
  EvictCopies(promoted, now);
  placement_.ForEachTier([&](Tier& tier) {
    tier.Maintain(now);
    for (Record* record : used) {
      absl::Status& failure = record->failures[tier.Kind()];
      if (!MayRetry(*record, failure, now)) continue;
      if (!tier.HasRoom().ok()) break;
      failure = absl::OkStatus();
      record->wants_move = true;
      Place(*record);
    }
    tier.ReadCounters(false);
  });
}

void FlowTable::ForEach(absl::FunctionRef<void(const FlowStatus&)> visit) const {
  for (const auto& record : records_) visit(*record);
}

}  // namespace flowtier
