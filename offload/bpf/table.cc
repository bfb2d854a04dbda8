#include "offload/bpf/table.h"

#include <algorithm>
#include <atomic>
#include <limits>

#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

constexpr char kFullOfActions[] = "the BPF table is full of actions (--bpf-flows)";

// As the table has them. In a later stage, the outcome goes with the stage's word.
FlowKey TableMask(const FlowKey& mask, const Stage* stage) {
  FlowKey encoded = mask;
  if (stage == nullptr) return encoded;
  encoded.stage = UINT32_MAX;
  encoded.outcome = 0;
  return encoded;
}

// An idle store would still take the cache line from every CPU that forwards.
template <typename T>
void Update(T& word, std::type_identity_t<T> value) {
  if (word != value) Publish(word, value);
}

// Whether ft_run_only_stage can run it.
bool IsPlainLookup(const ft_operation& operation) {
  const ft_track_operation& track = operation.track;
  return operation.kind == FT_TRACK && operation.depth == 1 && operation.shows_nat != 0 &&
         operation.reports_heavy == 0 && track.ct.force == 0 && track.ct.sets_marks == 0 &&
         std::ranges::count(track.keep.words, UINT64_MAX) == FT_TUPLE_WORDS;
}

}  // namespace

void BpfTable::ForEachCounter(ft_flow& record, auto visit) const {
  if (record.per_cpu == 0) return visit(record);
  for (size_t cpu = 0; cpu < maps_.cpus; ++cpu) {
    visit(maps_.flows[record.counted_in + cpu * FT_PER_CPU_FLOWS]);
  }
}

class BpfTable::Entry final : public Tier::Entry {
 public:
  Entry(BpfTable& table, PortId port, Stages stages, MaskSlot& mask, StepStore::List& steps,
        uint32_t bucket, ft_link link, FlowNote note)
      : record_(table.Follow(bucket, link)),
        table_(table),
        bucket_(bucket),
        link_(link),
        port_(port),
        stages_(stages),
        mask_(mask),
        steps_(steps),
        note_(std::move(note)) {}

  ~Entry() override {
    if (!Settled()) return;
    table_.taken_[Slot()] = false;
    --table_.records_;
    if (record_.per_cpu != 0) table_.per_cpu_slots_.Free(record_.counted_in);
    table_.steps_.Release(steps_);
    table_.ReleaseMask({port_, stages_.own}, mask_);
    table_.Release(stages_);
  }

  Counts Harvest() override {
    Counts total;
    table_.ForEachCounter(record_, [&](ft_flow& counter) {
      total += {std::atomic_ref(counter.packets).load(), std::atomic_ref(counter.bytes).load()};
    });
    // Most flows are idle, and their notes are best left alone.
    if (total == harvested_) return {};
    const Counts fresh = note_.Advance(harvested_ = total);
    if (withdrawn_ == 0)
      mask_.Count({record_.first_step, IsStaged() ? Slot() : FT_NO_SLOT}, fresh.packets);
    return fresh;
  }

  uint64_t TakeLastArrival() override {
    return record_.learns != 0 ? std::atomic_ref(table_.maps_.arrivals[Slot()]).exchange(0) : 0;
  }

  void Prefetch() const override { __builtin_prefetch(&record_); }

  // The record keeps its own `next`, for any program that is passing through it.
  void Withdraw() override {
    ft_link* link = &table_.maps_.flows[bucket_].first;
    while (*link != link_) link = &table_.Follow(bucket_, *link).next;
    Publish(*link, record_.next);
    note_->withdrawn = true;
    --table_.running_;
    if (mask_.likely.slot == Slot()) mask_.likely = {};
    if (--mask_.running == 0 || IsStaged()) table_.PublishOrder({port_, stages_.own});
    if (IsStaged()) table_.maps_.CountWithdrawal();
    withdrawn_ = table_.grace_.Request();
  }

  bool Settled() const override { return withdrawn_ != 0 && table_.grace_.Passed(withdrawn_); }

 private:
  FlowNote& Note() override { return note_; }
  bool IsStaged() const { return stages_.own != nullptr || stages_.next != nullptr; }
  uint32_t Slot() const { return bucket_ + link_ - 1; }

  // All that the harvest of an idle flow touches comes first.
  ft_flow& record_;
  Counts harvested_;

  BpfTable& table_;
  const uint32_t bucket_;
  const ft_link link_;
  const PortId port_;
  const Stages stages_;
  MaskSlot& mask_;
  StepStore::List& steps_;
  GracePeriods::Ticket withdrawn_ = 0;
  FlowNote note_;
};

// Boyer and Moore's vote, which finds a majority without counting the rest.
void BpfTable::MaskSlot::Count(Guess candidate, uint64_t packets) {
  recent_packets += packets;
  if (candidate == likely) {
    lead += packets;
  } else if (packets <= lead) {
    lead -= packets;
  } else {
    likely = candidate;
    lead = packets - lead;
  }
}

BpfTable::BpfTable(BpfMaps& maps, GracePeriods& grace, FlowJournal& journal, int masks_per_port)
    : maps_(maps),
      grace_(grace),
      journal_(journal),
      masks_per_port_(masks_per_port),
      taken_(maps.slots),
      per_cpu_slots_(maps.slots, maps.slots + FT_PER_CPU_FLOWS),
      steps_(maps.steps),
      full_(absl::ResourceExhaustedError(
          absl::StrCat("the BPF table is full, with ", maps.max_flows, " flows (--bpf-flows)"))) {}

// As many steps as records are kept for swaps, whose departures take time to drain.
Room BpfTable::GetRoom() const {
  const size_t spare = maps_.max_records - maps_.max_flows;
  const bool short_of_steps = steps_.Available() < spare;
  return {.place = this,
          .capacity = short_of_steps ? running_ : maps_.max_flows,
          .used = running_,
          .most_swaps = spare,
          .shortage = short_of_steps ? kFullOfActions : nullptr,
          .masks_per_port = masks_per_port_,
          .short_of_stages = stages_.IsCrowded()};
}

absl::Status BpfTable::HasRoom(const Flow& flow) const {
  if (const auto port = masks_.find(OwnerOf(flow)); port != masks_.end()) {
    const int others = std::ranges::count_if(port->second, [&](const MaskSlot& slot) {
      return slot.running > 0 && slot.mask != flow.mask;
    });
    if (others >= masks_per_port_) {
      return absl::ResourceExhaustedError(absl::StrCat("its port has the ", masks_per_port_,
                                                       " masks that it may there (--bpf-masks)"));
    }
  }
  if (running_ == maps_.max_flows) return full_;
  if (flow.verdict.IsStaged() && !stages_.HasRoom()) {
    return absl::ResourceExhaustedError("the BPF table is full of stages (--bpf-flows)");
  }
  if (records_ < maps_.max_records) return absl::OkStatus();
  return absl::ResourceExhaustedError("the BPF table is waiting for withdrawn flows to drain");
}

absl::StatusOr<std::unique_ptr<Tier::Entry>> BpfTable::Insert(const Flow& flow, TierKind tier,
                                                              std::vector<ft_step> steps) {
  RETURN_IF_ERROR(HasRoom(flow));
  ASSIGN_OR_RETURN(const Stages stages, HoldStages(flow));
  if (stages.next != nullptr) steps.front().index = stages_.IndexOf(*stages.next);
  const uint32_t mask_id = MaskId(flow);
  const FlowKey mask = TableMask(*flow.mask, stages.own);
  FlowKey masked = flow.key & mask;
  if (stages.own != nullptr)
    masked.stage = ft_stage_word(stages_.IndexOf(*stages.own), flow.key.outcome);
  const uint32_t bucket = Bucket(masked, mask, mask_id);
  ft_link* const end = EndOfChain(bucket);
  const ft_link link = NearestFreeSlot(bucket);
  const bool has_slot = end != nullptr && link != 0;
  StepStore::List* list = has_slot ? steps_.Hold(steps) : nullptr;
  if (list == nullptr) {
    Release(stages);
    return absl::UnavailableError(has_slot ? kFullOfActions : "its hash bucket is full");
  }

  // Programs may be reading the slot's `first`, which is its bucket's.
  const uint32_t slot = bucket + link - 1;
  ft_flow& record = maps_.flows[slot];
  std::copy_n(masked.words, FT_NARROW_WORDS, record.key);
  record.next = 0;
  record.mask_id = mask_id;
  record.first_step = list->second.first;
  record.learns = flow.verdict.Learns();
  if (record.learns != 0) maps_.arrivals[slot] = 0;
  record.per_cpu = flow.verdict.IsStaged() && per_cpu_slots_.Available() > 0;
  const uint32_t counted_in = record.counted_in =
      record.per_cpu != 0 ? per_cpu_slots_.Take() : slot;
  ForEachCounter(record, [](ft_flow& counter) { counter.packets = counter.bytes = 0; });
  if (EncodeMask(mask).wide != 0) {
    std::copy_n(masked.words + FT_NARROW_WORDS, FT_WIDE_WORDS, maps_.wide_keys[slot].key);
  }
  FlowNote note = journal_.Write(flow, tier, [&](FlowRecord& where) {
    where.map = {maps_.flows_map_id, counted_in * sizeof(ft_flow) + offsetof(ft_flow, packets)};
    where.more_counts = record.per_cpu != 0 ? maps_.cpus - 1 : 0;
    where.stride = FT_PER_CPU_FLOWS * sizeof(ft_flow);
  });
  HoldMask(flow, mask_id, {list->second.first, flow.verdict.IsStaged() ? slot : FT_NO_SLOT});
  Publish(*end, link);
  taken_[slot] = true;
  ++records_;
  ++running_;
  return std::make_unique<Entry>(*this, flow.InPort(), stages, masks_[OwnerOf(flow)][mask_id],
                                 *list, bucket, link, std::move(note));
}

// New flows go last, since the earlier ones are nearer to the bucket's own slot.
ft_link* BpfTable::EndOfChain(uint32_t bucket) const {
  ft_link* link = &maps_.flows[bucket].first;
  for (int length = 0; length < FT_MAX_CHAIN; ++length) {
    if (*link == 0) return link;
    link = &Follow(bucket, *link).next;
  }
  return nullptr;
}

ft_link BpfTable::NearestFreeSlot(uint32_t bucket) const {
  const size_t reach =
      std::min<size_t>(std::numeric_limits<ft_link>::max(), taken_.size() - bucket);
  for (size_t distance = 0; distance < reach; ++distance) {
    if (!taken_[bucket + distance]) return distance + 1;
  }
  return 0;
}

// The same as ft_search in bpf/lookup.h.
uint32_t BpfTable::Bucket(const FlowKey& masked, const FlowKey& mask, uint32_t mask_id) const {
  uint64_t sum = 0;
  for (int i = 0; i < FT_KEY_WORDS; ++i) {
    if (mask.words[i] != 0) sum += ft_mix(maps_.config.seeds[i], masked.words[i]);
  }
  return ft_bucket(ft_finish(sum, mask_id), maps_.config.buckets);
}

uint32_t BpfTable::MaskId(const Flow& flow) {
  const auto found = masks_.find(OwnerOf(flow));
  if (found == masks_.end()) return 1;
  const MaskSlots& slots = found->second;
  uint32_t free = 0;
  for (uint32_t id = FT_MAX_MASKS; id > 0; --id) {
    if (slots[id].mask == flow.mask) return id;
    if (slots[id].mask == nullptr) free = id;
  }
  return free;
}

void BpfTable::HoldMask(const Flow& flow, uint32_t id, Guess likely) {
  const auto [port, stage] = OwnerOf(flow);
  MaskSlot& slot = masks_[{port, stage}][id];
  if (slot.holders++ == 0) {
    slot.mask = flow.mask;
    slot.likely = likely;
    if (stage != nullptr) {
      maps_.stages[stages_.IndexOf(*stage)].masks[id] = stages_.Hold(TableMask(*flow.mask, stage));
    } else {
      maps_.ports[Raw(port)].masks[id] = EncodeMask(*flow.mask);
    }
  }
  if (slot.running++ == 0) PublishOrder({port, stage});
}

void BpfTable::ReleaseMask(Owner owner, MaskSlot& slot) {
  if (--slot.holders > 0) return;
  if (owner.second != nullptr) stages_.Release(TableMask(*slot.mask, owner.second));
  slot = {};
  if (std::ranges::all_of(masks_[owner], [](const MaskSlot& it) { return it.holders == 0; }))
    masks_.erase(owner);
}

absl::StatusOr<BpfTable::Stages> BpfTable::HoldStages(const Flow& flow) {
  Stages held = {};
  if (!flow.verdict.IsStaged()) return held;
  const Dependencies& wanted = *flow.verdict.dependencies;
  const auto hold = [&](const StagePtr& stage) {
    return stage != nullptr && stages_.Hold(stage) != 0 ? stage.get() : nullptr;
  };
  held = {hold(wanted.stage), hold(wanted.next)};
  if (held.own == wanted.stage.get() && held.next == wanted.next.get()) return held;
  Release(held);
  return absl::UnavailableError(kFullOfActions);
}

void BpfTable::Release(Stages stages) {
  for (const Stage* stage : {stages.own, stages.next}) {
    if (stage != nullptr) stages_.Release(*stage);
  }
}

void BpfTable::PublishOrder(Owner owner) {
  const auto [port, stage] = owner;
  const MaskSlots& slots = masks_[owner];
  absl::InlinedVector<uint32_t, FT_MAX_MASKS> ids;
  for (uint32_t id = 1; id <= FT_MAX_MASKS; ++id) {
    if (slots[id].running > 0) ids.push_back(id);
  }
  std::ranges::sort(ids, {}, [&](uint32_t id) { return slots[id].recent_packets; });
  uint64_t order = 0;
  for (uint32_t id : ids) order = order << FT_MASK_ID_BITS | id;
  const Guess likely = slots[order & FT_MAX_MASKS].likely;
  if (stage == nullptr) {
    ft_port& shared = maps_.ports[Raw(port)];
    Update(shared.mask_order, order);
    Update(shared.busiest_flow, likely.slot != FT_NO_SLOT ? likely.slot + 1 : 0);
    return Update(shared.likely_step, likely.first_step);
  }
  ft_stage& shared = maps_.stages[stages_.IndexOf(*stage)];
  Update(shared.mask_order, order);
  Update(shared.busiest_flow, likely.slot);
  // Trying the short cut wastes a lookup for a packet that has more stages to go.
  const bool goes_on = maps_.steps[likely.first_step].target == FT_TARGET_STAGE;
  Update(shared.has_shortcut, IsPlainLookup(stage->operation) && !goes_on);
}

void BpfTable::SortMasks() {
  for (auto& [owner, slots] : masks_) {
    PublishOrder(owner);
    for (MaskSlot& slot : slots) {
      slot.recent_packets -= slot.recent_packets / 4;
      slot.lead = 0;
    }
  }
}

}  // namespace flowtier
