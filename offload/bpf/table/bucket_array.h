// BucketArray: a hash table of one size and layout, which programs search while it changes.
//
// An entry whose bucket is full goes on to another, and each bucket counts those that have gone
// past it. So a search stops at the first whose count is zero, and a deletion leaves no tombstone.
// For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_BPF_TABLE_BUCKET_ARRAY_H_
#define FLOWTIER_OFFLOAD_BPF_TABLE_BUCKET_ARRAY_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "offload/bpf/table/records.h"
#include "offload/bpf/table/slot_layout.h"

namespace flowtier {

class BucketArray {
 public:
  static absl::StatusOr<BucketArray> Create(const TableMemory& memory, const SlotLayout& layout,
                                            size_t capacity);

  const SlotLayout& Layout() const { return layout_; }
  Arena::Block GetBlock() const { return block_; }
  uint32_t Buckets() const { return buckets_; }
  // With more entries than this, too many would be outside their own buckets.
  size_t Capacity() const { return capacity_; }
  bool Contains(Address slot) const { return slot - block_.address < block_.words; }

  // Zero if there is none within a search's reach.
  Address FindFreeSlot(const FlowKey& key) const;
  // For such a slot: fills it, and shows it to the programs with one store.
  void Link(Address slot, const TableEntry& entry, Address record) const;
  // Hides it again. It keeps its contents and its owner.
  void Unlink(Address slot, const FlowKey& key) const;

  // The slot with this key and, unless that is zero, this owner. Zero if there is none.
  Address Find(const FlowKey& key, Address owner = 0) const;
  TableEntry Read(Address slot) const { return layout_.Read(&arena_->At(slot)); }
  void ForEachIn(uint32_t bucket, absl::FunctionRef<void(Address slot)> visit) const;

  ft_subtable Describe() const;

 private:
  BucketArray(const TableMemory& memory, const SlotLayout& layout)
      : arena_(&memory.arena), seed_(memory.seed), layout_(layout) {}

  Address BucketAt(uint32_t index) const { return block_.address + index * layout_.BucketWords(); }
  uint64_t Hash(const FlowKey& key) const { return HashTerms(key, layout_.Terms(), seed_); }
  // Visits the buckets that a search would, until that is true.
  void Probe(uint64_t hash, auto visit) const;
  // Sets the slot's tag, and counts it in or out of the buckets that it has gone past.
  void SetLinked(Address slot, const FlowKey& key, bool linked) const;

  Arena* arena_;
  uint64_t seed_;
  SlotLayout layout_;
  Arena::Block block_;
  uint32_t buckets_ = 0;
  size_t capacity_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_TABLE_BUCKET_ARRAY_H_
