#include "offload/bpf/table/bucket_array.h"

#include <algorithm>
#include <cmath>

#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

uint8_t TagAt(uint64_t control, uint32_t index) { return control >> 8 * index; }

// A full bucket costs a mispredicted branch and another cache line, and so does a table that is too
// sparse for the caches. Small ones can afford to be sparse, and wide buckets fill more evenly.
double MostLoad(uint32_t slots, size_t capacity) {
  constexpr double kSmall = 1 << 12;
  constexpr double kLarge = 1 << 16;
  const double growth = std::clamp((capacity - kSmall) / (kLarge - kSmall), 0.0, 1.0);
  return (1 - 0.55 / std::sqrt(slots)) * (0.55 + 0.45 * growth);
}

}  // namespace

absl::StatusOr<BucketArray> BucketArray::Create(const TableMemory& memory, const SlotLayout& layout,
                                                size_t capacity) {
  BucketArray array(memory, layout);
  array.capacity_ = capacity;
  array.buckets_ = std::ceil(capacity / MostLoad(layout.Slots(), capacity) / layout.Slots());
  ASSIGN_OR_RETURN(array.block_,
                   memory.arena.Allocate(size_t{array.buckets_} * layout.BucketWords()));
  return array;
}

void BucketArray::Probe(uint64_t hash, auto visit) const {
  const uint32_t mask = -layout_.BucketWords();
  const uint32_t words = buckets_ * layout_.BucketWords();
  uint32_t offset = ft_own_bucket(hash, words, mask);
  for (uint32_t probes = 1; probes <= FT_MOST_PROBES; ++probes) {
    const Address bucket = block_.address + offset;
    if (visit(bucket, arena_->At<uint64_t>(bucket))) return;
    offset = ft_next_bucket(offset, probes, words, mask);
  }
}

// An unlinked slot keeps its owner for as long as a program may be counting there.
Address BucketArray::FindFreeSlot(const FlowKey& key) const {
  Address found = 0;
  Probe(Hash(key), [&](Address bucket, uint64_t control) {
    for (uint32_t i = 0; i < layout_.Slots() && found == 0; ++i) {
      const Address slot = bucket + layout_.SlotOffset(i);
      if (TagAt(control, i) == 0 && Acquire(arena_->Owner(slot)) == 0) found = slot;
    }
    return found != 0;
  });
  return found;
}

void BucketArray::Link(Address slot, const TableEntry& entry, Address record) const {
  layout_.Write(entry, &arena_->At(slot));
  arena_->Owner(slot) = record;
  SetLinked(slot, entry.key, true);
}

void BucketArray::Unlink(Address slot, const FlowKey& key) const { SetLinked(slot, key, false); }

// A count that has reached its limit stays there.
void BucketArray::SetLinked(Address slot, const FlowKey& key, bool linked) const {
  constexpr uint64_t kOne = uint64_t{1} << FT_OVERFLOW_SHIFT;
  const uint64_t hash = Hash(key);
  Probe(hash, [&](Address bucket, uint64_t& control) {
    const bool here = slot - bucket < layout_.BucketWords();
    if (here) {
      Publish(control, control ^ uint64_t{ft_tag(hash)} << 8 * layout_.IndexAt(slot - bucket));
    } else if (control / kOne != UINT8_MAX) {
      Publish(control, linked ? control + kOne : control - kOne);
    }
    return here;
  });
}

Address BucketArray::Find(const FlowKey& key, Address owner) const {
  if (!layout_.Admits(key)) return 0;
  Address found = 0;
  const uint64_t hash = Hash(key);
  Probe(hash, [&](Address bucket, uint64_t control) {
    for (uint32_t i = 0; i < layout_.Slots() && found == 0; ++i) {
      const Address slot = bucket + layout_.SlotOffset(i);
      if (TagAt(control, i) == ft_tag(hash) && layout_.HasKey(key, &arena_->At(slot)) &&
          (owner == 0 || arena_->Owner(slot) == owner)) {
        found = slot;
      }
    }
    return found != 0 || control >> FT_OVERFLOW_SHIFT == 0;
  });
  return found;
}

void BucketArray::ForEachIn(uint32_t bucket, absl::FunctionRef<void(Address)> visit) const {
  const uint64_t control = arena_->At<uint64_t>(BucketAt(bucket));
  for (uint32_t i = 0; i < layout_.Slots(); ++i) {
    if (TagAt(control, i) != 0) visit(BucketAt(bucket) + layout_.SlotOffset(i));
  }
}

ft_subtable BucketArray::Describe() const {
  ft_subtable subtable = layout_.Describe();
  subtable.first_bucket = block_.address;
  subtable.words = buckets_ * layout_.BucketWords();
  return subtable;
}

}  // namespace flowtier
