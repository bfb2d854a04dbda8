#include "offload/bpf/table/subtable.h"

#include <algorithm>

#include "datapath/base/status_macros.h"
#include "offload/bpf/table/totals.h"

namespace flowtier {
namespace {

constexpr size_t kLeastCapacity = 8;

// A capacity for so many entries, and some more.
size_t Snug(size_t entries) { return entries + entries / 6 + 1; }

}  // namespace

const BucketArray* Subtable::ArrayOf(Address slot) const {
  for (const BucketArray& array : arrays_) {
    if (array.Contains(slot)) return &array;
  }
  return nullptr;
}

absl::Status Subtable::StartArray(const SlotLayout& layout, size_t capacity) {
  ASSIGN_OR_RETURN(const BucketArray array,
                   BucketArray::Create(memory_, layout, std::max(capacity, kLeastCapacity)));
  arrays_.push_back(array);
  return absl::OkStatus();
}

absl::StatusOr<bool> Subtable::Prepare(const TableEntry& entry) {
  if (arrays_.empty()) {
    first_key_ = entry.key;
    RETURN_IF_ERROR(StartArray(SlotLayout(shape_.mask, entry), 0));
    return true;
  }
  varying_ |= entry.key ^ first_key_;
  const BucketArray& newest = arrays_.back();
  const bool fits = newest.Layout().Fits(entry);
  if (fits && size_ < newest.Capacity() && newest.FindFreeSlot(entry.key) != 0) return false;
  RETURN_IF_ERROR(StartArray(newest.Layout().Widened(entry), fits ? 2 * size_ : Snug(size_)));
  return true;
}

void Subtable::Insert(const TableEntry& entry, Address record) {
  const Address slot = arrays_.back().FindFreeSlot(entry.key);
  memory_.Record(record).slot = slot;
  memory_.Record(record).value = entry.value;
  memory_.arena.At(slot) = FT_FROZEN;
  arrays_.back().Link(slot, entry, record);
  ++size_;
}

void Subtable::ForEachSlotOf(Address owner, auto visit) const {
  const Address own = memory_.Record(owner).slot;
  const FlowKey key = ArrayOf(own)->Read(own).key;
  for (const BucketArray& array : arrays_) {
    if (const Address slot = array.Contains(own) ? own : array.Find(key, owner))
      visit(array, slot, key);
  }
}

void Subtable::Erase(Address record) {
  ForEachSlotOf(record, [&](const BucketArray& array, Address slot, const FlowKey& key) {
    array.Unlink(slot, key);
    memory_.arena.FreeSlot(slot);
  });
  memory_.Record(record).slot = 0;
  --size_;
}

Address Subtable::Find(const FlowKey& key) const {
  for (const BucketArray& array : arrays_) {
    if (const Address slot = array.Find(key)) return memory_.arena.Owner(slot);
  }
  return 0;
}

// A program may just have found the slot thawed, so the slot's value stays until EraseVersion.
void Subtable::AddVersion(Address record, Address newest) {
  const Address old_slot = memory_.Record(newest).slot;
  if (!arrays_.back().Contains(old_slot)) MoveEntry(*ArrayOf(old_slot), old_slot);
  memory_.Record(record).slot = memory_.Record(newest).slot;
  memory_.Record(record).older = newest;
  ForEachSlotOf(newest, [&](const BucketArray& /*array*/, Address slot, const FlowKey& /*key*/) {
    Publish(memory_.arena.Owner(slot), record);
  });
}

// The record keeps its `older`, for any program that is passing through it.
void Subtable::EraseVersion(Address address) {
  ft_record& record = memory_.Record(address);
  const Address own = record.slot;
  Address* link = &memory_.arena.Owner(own);
  if (*link == address && record.older == 0) return Erase(address);
  if (*link == address) {
    ForEachSlotOf(address, [&](const BucketArray& /*array*/, Address slot, const FlowKey& /*key*/) {
      Publish(memory_.arena.Owner(slot), record.older);
    });
  } else {
    while (*link != address) link = &memory_.Record(*link).older;
    Publish(*link, record.older);
  }
  record.slot = 0;
  const ft_record& newest = memory_.Record(memory_.arena.Owner(own));
  if (newest.older == 0) ArrayOf(own)->Layout().WriteValue(newest.value, &memory_.arena.At(own));
}

uint32_t Subtable::FreezeSlot(Address slot) const {
  uint32_t& counter = memory_.arena.At(slot);
  uint32_t seen = AwaitCounter(counter);
  while (!std::atomic_ref(counter).compare_exchange_weak(seen, seen | FT_FROZEN)) {
    seen = AwaitCounter(counter);
  }
  return seen;
}

// The slot may go to another entry before this one's counts have been read for the last time.
void Subtable::Freeze(Address address) const {
  ft_record& record = memory_.Record(address);
  if (record.parked != 0) return;
  const uint32_t had = FreezeSlot(record.slot);
  const bool packed = record.totals.more != 0 && record.totals.per_cpu == 0;
  record.parked = (packed ? had : 0) | FT_FROZEN;
  if (packed)
    memory_.NoteCounter(address, address + offsetof(ft_record, parked) / sizeof(uint32_t));
}

void Subtable::Thaw(Address address) const {
  const ft_record& record = memory_.Record(address);
  if (record.parked != 0 || record.totals.more != 0 || record.older != 0) return;
  uint32_t& counter = memory_.arena.At(record.slot);
  Publish(counter, FT_FROZEN);  // Without what an older version has counted.
  memory_.NoteCounter(address, record.slot);
  Publish(counter, 0);
}

void Subtable::CountPerCpu(Address address) const {
  ft_record& record = memory_.Record(address);
  if (record.parked != 0 || record.totals.more == 0 || record.totals.per_cpu != 0) return;
  const uint32_t had = FreezeSlot(record.slot);
  const uint32_t index = memory_.cpu_counters.Give(record.totals, ReadTotals({}, had));
  Publish(memory_.arena.At(record.slot), FT_PER_CPU | index);
}

bool Subtable::Shrink() {
  if (arrays_.size() != 1) return false;
  const BucketArray& array = arrays_.back();
  if (size_ >= array.Capacity() * 2 / 3 || array.Capacity() <= 4 * kLeastCapacity) return false;
  return StartArray(array.Layout(), Snug(size_)).ok();
}

// At each step, the record says where the counts are.
bool Subtable::MoveEntry(const BucketArray& from, Address slot) {
  const Address owner = memory_.arena.Owner(slot);
  const ft_record& record = memory_.Record(owner);
  if (record.slot != slot) return true;
  const TableEntry entry = from.Read(slot);
  const Address fresh = arrays_.back().FindFreeSlot(entry.key);
  if (fresh == 0) return false;
  const uint32_t had = memory_.arena.At(fresh) = FreezeSlot(slot);
  if (had >> FT_PACKED_BITS == 0) memory_.NoteCounter(owner, fresh);
  for (Address version = owner; version != 0; version = memory_.Record(version).older) {
    memory_.Record(version).slot = fresh;
  }
  arrays_.back().Link(fresh, entry, owner);
  return true;
}

// An entry that finds no slot stays where it is. The next entry to find none starts a new array.
bool Subtable::Move(uint32_t buckets) {
  constexpr uint32_t kAhead = 4;
  const BucketArray& oldest = arrays_.front();
  const uint32_t start = moved_;
  for (const uint32_t end = std::min(start + buckets, oldest.Buckets()); moved_ < end; ++moved_) {
    if (moved_ + kAhead < oldest.Buckets()) {
      oldest.ForEachIn(moved_ + kAhead, [&](Address slot) {
        __builtin_prefetch(&memory_.Record(memory_.arena.Owner(slot)).slot);
      });
    }
    bool moved_all = true;
    oldest.ForEachIn(moved_, [&](Address slot) { moved_all &= MoveEntry(oldest, slot); });
    if (!moved_all) break;
  }
  return moved_ != start;
}

Arena::Block Subtable::DropOldest() {
  const Arena::Block block = arrays_.front().GetBlock();
  arrays_.erase(arrays_.begin());
  moved_ = 0;
  return block;
}

}  // namespace flowtier
