// Subtable: the entries of a packed table that have one mask. For one thread at a time.
//
// To grow, shrink or widen its slots, it starts a new array of buckets, which takes all new entries
// and is searched first. The others then move there, a few at a time. Each leaves a frozen copy
// behind, so a search that was too early for the one still finds the other, and the entry's packed
// counter is live in at most one place.

#ifndef FLOWTIER_OFFLOAD_BPF_TABLE_SUBTABLE_H_
#define FLOWTIER_OFFLOAD_BPF_TABLE_SUBTABLE_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "offload/bpf/table/bucket_array.h"

namespace flowtier {

struct SubtableShape {
  FlowKey mask;
  uint16_t priority = 0;  // For rules. Flows need none.

  friend bool operator==(const SubtableShape&, const SubtableShape&) = default;
};

class Subtable {
 public:
  Subtable(const TableMemory& memory, const SubtableShape& shape, uint32_t number)
      : memory_(memory), shape_(shape), number_(number) {}

  const SubtableShape& Shape() const { return shape_; }
  uint32_t Number() const { return number_; }  // Low, and its table's others have other ones.
  size_t Size() const { return size_; }        // In keys.
  // The bits that its entries have ever differed in.
  const FlowKey& Varying() const { return varying_; }

  // Oldest first. After any call that changes them, the table must be published again.
  absl::Span<const BucketArray> Arrays() const { return arrays_; }
  const BucketArray* ArrayOf(Address slot) const;

  // Sees to it that the newest array suits the entry, and has a free slot for it. Returns whether
  // that took a new one.
  absl::StatusOr<bool> Prepare(const TableEntry& entry);
  // For a prepared entry. Its slot is frozen at first.
  void Insert(const TableEntry& entry, Address record);

  // The owner of the slot with this key, or zero.
  Address Find(const FlowKey& key) const;
  // For a prepared entry whose key is there already, frozen: makes it the first of the versions.
  void AddVersion(Address record, Address newest);
  // For a frozen entry. Erases the key with its last version.
  void EraseVersion(Address record);

  // Has the entry count in its record from now on.
  void Freeze(Address record) const;
  // Has it count in its slot, if that is frozen, it is the only version and it has yet to be frozen
  // itself.
  void Thaw(Address record) const;
  // Has a thawed one count for each processor. CpuCounters must have one to spare.
  void CountPerCpu(Address record) const;

  // Starts a new array if the newest is much too large. Returns whether it has.
  bool Shrink();
  bool IsMoving() const { return arrays_.size() > 1; }
  // Moves the entries of so many of the oldest array's buckets. False if it could move none.
  bool Move(uint32_t buckets);
  // Whether they have all gone. Drop the array once the programs no longer have it.
  bool HasEmptiedOldest() const { return IsMoving() && moved_ == arrays_.front().Buckets(); }
  Arena::Block DropOldest();

  uint64_t recent_packets = 0;

 private:
  void Erase(Address record);
  absl::Status StartArray(const SlotLayout& layout, size_t capacity);
  // False if the newest array has no slot for it.
  bool MoveEntry(const BucketArray& from, Address slot);
  // Returns what the slot's counter had.
  uint32_t FreezeSlot(Address slot) const;
  // Visits the slots that a record owns, which are its own and the copies.
  void ForEachSlotOf(Address owner, auto visit) const;

  const TableMemory& memory_;
  const SubtableShape shape_;
  const uint32_t number_;
  std::vector<BucketArray> arrays_;
  uint32_t moved_ = 0;  // Buckets of the oldest array.
  size_t size_ = 0;
  FlowKey first_key_;
  FlowKey varying_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_TABLE_SUBTABLE_H_
