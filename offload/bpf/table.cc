#include "offload/bpf/table.h"

#include <algorithm>
#include <atomic>
#include <limits>

#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

constexpr char kFullOfActions[] = "the BPF table is full of actions (--bpf-flows)";

bool IsWide(const FlowKey& mask) {
  return std::any_of(mask.words + FT_NARROW_WORDS, mask.words + FT_KEY_WORDS, std::identity());
}

}  // namespace

class BpfTable::Entry final : public Tier::Entry {
 public:
  Entry(BpfTable& table, PortId port, MaskSlot& mask, StepStore::List& steps, uint32_t bucket,
        ft_link link, FlowNote note)
      : record_(table.Follow(bucket, link)),
        table_(table),
        bucket_(bucket),
        link_(link),
        port_(port),
        mask_(mask),
        steps_(steps),
        note_(std::move(note)) {}

  ~Entry() override {
    if (!Settled()) return;
    table_.taken_[bucket_ + link_ - 1] = false;
    --table_.records_;
    table_.steps_.Release(steps_);
    if (--mask_.holders == 0) mask_ = {};
  }

  Counts Harvest() override {
    const Counts total = {std::atomic_ref(record_.packets).load(),
                          std::atomic_ref(record_.bytes).load()};
    // Most flows are idle, and their notes are best left alone.
    if (total == harvested_) return {};
    const Counts fresh = note_.Advance(harvested_ = total);
    mask_.Count(record_.first_step, fresh.packets);
    return fresh;
  }

  void Prefetch() const override { __builtin_prefetch(&record_); }

  // The record keeps its own `next`, for any program that is passing through it.
  void Withdraw() override {
    ft_link* link = &table_.maps_.flows[bucket_].first;
    while (*link != link_) link = &table_.Follow(bucket_, *link).next;
    Publish(*link, record_.next);
    note_->withdrawn = true;
    --table_.running_;
    if (--mask_.running == 0) table_.PublishOrder(port_);
    withdrawn_ = table_.grace_.Request();
  }

  bool Settled() const override { return withdrawn_ != 0 && table_.grace_.Passed(withdrawn_); }

 private:
  FlowNote& Note() override { return note_; }

  // All that the harvest of an idle flow touches comes first.
  ft_flow& record_;
  Counts harvested_;

  BpfTable& table_;
  const uint32_t bucket_;
  const ft_link link_;
  const PortId port_;
  MaskSlot& mask_;
  StepStore::List& steps_;
  GracePeriods::Ticket withdrawn_ = 0;
  FlowNote note_;
};

// Boyer and Moore's vote, which finds a majority without counting the rest.
void BpfTable::MaskSlot::Count(uint32_t first_step, uint64_t packets) {
  recent_packets += packets;
  if (first_step == likely_step) {
    lead += packets;
  } else if (packets <= lead) {
    lead -= packets;
  } else {
    likely_step = first_step;
    lead = packets - lead;
  }
}

BpfTable::BpfTable(BpfMaps& maps, GracePeriods& grace, FlowJournal& journal, int masks_per_port)
    : maps_(maps),
      grace_(grace),
      journal_(journal),
      masks_per_port_(masks_per_port),
      taken_(maps.flows.size()),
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
          .masks_per_port = masks_per_port_};
}

absl::Status BpfTable::HasRoom(const Flow& flow) const {
  if (const auto port = masks_.find(flow.InPort()); port != masks_.end()) {
    const int others = std::ranges::count_if(port->second, [&](const MaskSlot& slot) {
      return slot.running > 0 && slot.mask != flow.mask;
    });
    if (others >= masks_per_port_) {
      return absl::ResourceExhaustedError(absl::StrCat("its port has the ", masks_per_port_,
                                                       " masks that it may there (--bpf-masks)"));
    }
  }
  if (running_ == maps_.max_flows) return full_;
  if (records_ < maps_.max_records) return absl::OkStatus();
  return absl::ResourceExhaustedError("the BPF table is waiting for withdrawn flows to drain");
}

absl::StatusOr<std::unique_ptr<Tier::Entry>> BpfTable::Insert(const Flow& flow, TierKind tier,
                                                              absl::Span<const ft_step> steps) {
  RETURN_IF_ERROR(HasRoom(flow));
  const uint32_t mask_id = MaskId(flow);
  const FlowKey masked = flow.key & *flow.mask;
  const uint32_t bucket = Bucket(masked, *flow.mask, mask_id);
  ft_link* const end = EndOfChain(bucket);
  const ft_link link = NearestFreeSlot(bucket);
  if (end == nullptr || link == 0) return absl::UnavailableError("its hash bucket is full");
  StepStore::List* list = steps_.Hold(steps);
  if (list == nullptr) return absl::UnavailableError(kFullOfActions);

  // Programs may be reading the slot's `first`, which is its bucket's.
  const uint32_t slot = bucket + link - 1;
  ft_flow& record = maps_.flows[slot];
  std::copy_n(masked.words, FT_NARROW_WORDS, record.key);
  record.next = 0;
  record.mask_id = mask_id;
  record.first_step = list->second.first;
  record.packets = record.bytes = 0;
  if (IsWide(*flow.mask)) {
    std::copy_n(masked.words + FT_NARROW_WORDS, FT_WIDE_WORDS, maps_.wide_keys[slot].key);
  }
  FlowNote note = journal_.Write(flow, tier, [&](FlowRecord& where) {
    where.map = {maps_.flows_map_id, slot * sizeof(ft_flow) + offsetof(ft_flow, packets)};
  });
  HoldMask(flow, mask_id, list->second.first);
  Publish(*end, link);
  taken_[slot] = true;
  ++records_;
  ++running_;
  return std::make_unique<Entry>(*this, flow.InPort(), masks_[flow.InPort()][mask_id], *list,
                                 bucket, link, std::move(note));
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
  const PortMasks& slots = masks_[flow.InPort()];
  uint32_t free = 0;
  for (uint32_t id = FT_MAX_MASKS; id > 0; --id) {
    if (slots[id].mask == flow.mask) return id;
    if (slots[id].mask == nullptr) free = id;
  }
  return free;
}

void BpfTable::HoldMask(const Flow& flow, uint32_t id, uint32_t first_step) {
  MaskSlot& slot = masks_[flow.InPort()][id];
  if (slot.holders++ == 0) {
    slot.mask = flow.mask;
    slot.likely_step = first_step;
    ft_mask& shared = maps_.ports[Raw(flow.InPort())].masks[id];
    std::copy_n(flow.mask->words, FT_KEY_WORDS, shared.words);
    shared.wide = IsWide(*flow.mask);
  }
  if (slot.running++ == 0) PublishOrder(flow.InPort());
}

void BpfTable::PublishOrder(PortId port) {
  const PortMasks& slots = masks_[port];
  absl::InlinedVector<uint32_t, FT_MAX_MASKS> ids;
  for (uint32_t id = 1; id <= FT_MAX_MASKS; ++id) {
    if (slots[id].running > 0) ids.push_back(id);
  }
  std::ranges::sort(ids, {}, [&](uint32_t id) { return slots[id].recent_packets; });
  uint64_t order = 0;
  for (uint32_t id : ids) order = order << FT_MASK_ID_BITS | id;
  // An idle store would still take the cache line from every CPU that forwards.
  ft_port& shared = maps_.ports[Raw(port)];
  const uint32_t likely_step = slots[order & FT_MAX_MASKS].likely_step;
  if (shared.mask_order != order) Publish(shared.mask_order, order);
  if (shared.likely_step != likely_step) Publish(shared.likely_step, likely_step);
}

void BpfTable::SortMasks() {
  for (auto& [port, slots] : masks_) {
    PublishOrder(port);
    for (MaskSlot& slot : slots) {
      slot.recent_packets -= slot.recent_packets / 4;
      slot.lead = 0;
    }
  }
}

}  // namespace flowtier
