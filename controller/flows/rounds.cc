// The part of the FlowTable that follows traffic: counts, idle flows and heavy connections.

#include <algorithm>

#include "controller/flows/flow_table.h"
#include "datapath/base/prefetch.h"
#include "datapath/translate/translate.h"

namespace flowtier {
namespace {

// A commit cannot yield, and takes time for each rule that has had packets.
constexpr size_t kMostUncommitted = 2048;

// Of a flattened flow. All its connections have the same packets.
const Dependency& ConnectionOf(const Flow& flow) {
  return *std::ranges::find(flow.verdict.dependencies->state, Dependency::Kind::kConnection,
                            &Dependency::kind);
}

}  // namespace

uint32_t FlowTable::PacketsOfConnection(const Flow& flow) {
  return ConnectionTable::Packets(ConnectionOf(flow));
}

void FlowTable::Flatten(absl::Span<const FlowKey> packets, bool only_for_hardware, absl::Time now) {
  for (const FlowKey& key : packets) {
    lock_.Yield();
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
void FlowTable::GiveUpIdle(absl::Span<const Id> ids, std::vector<Id>& idle) const {
  std::vector<const Record*> needed;
  for (const Id id : ids) {
    const Record* record = records_.Find(id);
    if (record != nullptr && record->entry != nullptr) needed.push_back(record);
  }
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
  for (size_t i = 0; i < excess; ++i) idle.push_back(needed[i]->id);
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

void FlowTable::ReadTiersCounters(bool wait) {
  tiers_.ForEach([&](Tier& tier) {
    if (tier.Traits().polls_counters) lock_.Unlocked([&] { tier.ReadCounters(wait); });
  });
}

void FlowTable::Harvest(absl::Time now, bool wait) {
  ReadTiersCounters(wait);
  Collect(now, [](const Record& /*record*/) {});
}

// A flower tier's counters are read all together, and so only if it has one of these flows.
void FlowTable::HarvestPorts(absl::Span<const PortId> ports, absl::Time now, bool wait) {
  Adopt(now);
  const std::vector<Id> ids = by_port_.Find(ports, [&] { lock_.Yield(); });
  bool has_read = !mover_.Still();
  if (has_read) ReadTiersCounters(wait);
  BeginHarvest(now);
  std::vector<Id> polled;
  size_t uncommitted = 0;
  const auto harvest = [&](const std::vector<Record*>& records) {
    for (Record* record : records) {
      if (!has_read && TraitsOf(record->tier).polls_counters) polled.push_back(record->id);
      Harvest(*record, now);
    }
    if ((uncommitted += records.size()) % kMostUncommitted < records.size()) commit_counts_();
  };
  InSlices(ids, harvest);
  if (!polled.empty()) {
    ReadTiersCounters(wait);
    has_read = true;
    InSlices(polled, harvest);
  }
  commit_counts_();
}

void FlowTable::BeginHarvest(absl::Time now) {
  Adopt(now);
  Poll(now);
  for (size_t left = mover_.CountDraining(); left > 0; --left) {
    mover_.HarvestNextDraining();
    lock_.Yield();
  }
}

void FlowTable::Collect(absl::Time now, absl::FunctionRef<void(Record&)> visit) {
  BeginHarvest(now);
  for (size_t chunk = 0, uncommitted = 0; chunk < records_.Chunks(); ++chunk) {
    records_.ForEachIn(
        chunk,
        [](const Record& record) {
          if (record.entry != nullptr) Prefetch(record.entry.get(), Tier::Entry::kHotBytes);
          for (const Copy& copy : record.copies) Prefetch(copy.cached.get());
        },
        [](const Record& record) {
          if (record.entry != nullptr) record.entry->Prefetch();
        },
        [](const Record& record) {
          if (record.entry != nullptr) record.entry->PrefetchFurther();
        },
        [&](Record& record) {
          Harvest(record, now);
          uncommitted += record.last_packet == now;
          if (mover_.LeaveIfFailed(record)) mover_.Place(record);
          visit(record);
        });
    if (uncommitted >= kMostUncommitted) {
      commit_counts_();
      uncommitted = 0;
    }
    lock_.Yield();
  }
  commit_counts_();
  for (std::unique_ptr<Tier::Entry>& entry : mover_.TakeDrained()) {
    std::exchange(entry, nullptr)->Retire();
    lock_.Yield();
  }
}

void FlowTable::Maintain(absl::Time now) {
  const absl::Time since = std::exchange(last_maintained_, now);
  const auto is_idle = [&](const Record& record) {
    return record.ahead_of == nullptr && now - record.last_used >= kIdleTimeout;
  };
  // Its packets have all stopped coming to the workers.
  const auto is_promoted = [&](const Record& record) {
    return record.entry != nullptr && !record.copies.empty() && record.copies_used <= since;
  };
  std::vector<Id> idle;
  std::vector<Id> needed;  // Though idle.
  std::vector<Id> promoted;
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
    if (is_idle(record)) return (MayBeNeeded(record) ? needed : idle).push_back(record.id);
    mover_.ReplaceEntry(record);
    placer_.Observe(record);
    if (is_promoted(record)) promoted.push_back(record.id);
  });
  GiveUpIdle(needed, idle);
  RemoveIf(idle, is_idle, now);
  InSlices(promoted, [&](std::vector<Record*> records) {
    std::erase_if(records, [&](const Record* record) { return !is_promoted(*record); });
    EvictCopies(records, now);
  });
  tiers_.ForEach([&](Tier& tier) { tier.Maintain(now); });
  placer_.FinishRound(lock_);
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

}  // namespace flowtier
