#include "offload/bpf/table/packed_table.h"

#include <algorithm>
#include <bit>

#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

// In buckets. An array that has doubled is emptied before the new one is full.
constexpr uint32_t kMoveWithInsert = 4;
constexpr uint32_t kSlice = 256;

absl::Span<const BucketArray> SearchedArrays(const Subtable& subtable) {
  return subtable.Arrays().subspan(subtable.HasEmptiedOldest() ? 1 : 0);
}

}  // namespace

Subtable* PackedTable::FindSubtable(const SubtableShape& shape) const {
  for (const auto& subtable : subtables_) {
    if (subtable->Shape() == shape) return subtable.get();
  }
  return nullptr;
}

Subtable& PackedTable::SubtableOf(Address record) const {
  const Address slot = memory_.Record(record).slot;
  return **std::ranges::find_if(subtables_, [&](const auto& it) { return it->ArrayOf(slot); });
}

Address PackedTable::Find(const SubtableShape& shape, const FlowKey& key) const {
  const Subtable* subtable = FindSubtable(shape);
  return subtable != nullptr ? subtable->Find(key) : 0;
}

absl::StatusOr<Subtable*> PackedTable::Prepare(const SubtableShape& shape,
                                               const TableEntry& entry) {
  Subtable* subtable = FindSubtable(shape);
  if (subtable == nullptr) {
    if (subtables_.size() == kMostSubtables) {
      return absl::ResourceExhaustedError("the BPF table has too many masks");
    }
    uint64_t numbers = 0;
    for (const auto& other : subtables_) numbers |= uint64_t{1} << other->Number();
    const auto lower = std::ranges::find_if(subtables_, [&](const auto& other) {
      return precedence_ != nullptr && precedence_(shape, other->Shape());
    });
    subtable =
        subtables_
            .insert(lower, std::make_unique<Subtable>(memory_, shape, std::countr_one(numbers)))
            ->get();
    built_ = {};
  }
  const absl::StatusOr<bool> started = subtable->Prepare(entry);
  outdated_ |= started.value_or(false);
  const absl::Status status = !started.ok() ? started.status()
                              : outdated_   ? Republish()
                                            : absl::OkStatus();
  if (status.ok()) return subtable;
  if (subtable->Size() == 0) {
    Remove(*subtable);
    Republish().IgnoreError();
  }
  return status;
}

void PackedTable::Remove(const Subtable& empty) {
  for (const BucketArray& array : empty.Arrays()) retired_.push_back(array.GetBlock());
  std::erase_if(subtables_, [&](const auto& it) { return it.get() == &empty; });
  built_ = {};
  outdated_ = true;
}

absl::Status PackedTable::Insert(const SubtableShape& shape, const TableEntry& entry,
                                 Address record) {
  ASSIGN_OR_RETURN(Subtable * subtable, Prepare(shape, entry));
  subtable->Insert(entry, record);
  Added(*subtable, entry.key);
  return absl::OkStatus();
}

absl::Status PackedTable::InsertVersion(const SubtableShape& shape, const TableEntry& entry,
                                        Address record) {
  const Address newest = Find(shape, entry.key);
  if (newest == 0) return Insert(shape, entry, record);
  ASSIGN_OR_RETURN(Subtable * subtable, Prepare(shape, entry));
  Freeze(newest);
  memory_.Record(record).value = entry.value;
  subtable->AddVersion(record, newest);
  ++size_;
  return absl::OkStatus();
}

void PackedTable::Added(Subtable& subtable, const FlowKey& key) {
  ++size_;
  ++changes_;
  if (prefilter_) prefilter_->Add(subtable, key);
  if (next_prefilter_) next_prefilter_->Add(subtable, key);
  Move(subtable, subtable.Size() < kSlice ? kSlice : kMoveWithInsert);
}

bool PackedTable::Move(Subtable& subtable, uint32_t buckets) {
  if (!subtable.IsMoving()) return false;
  built_ = {};
  const bool moved = subtable.Move(buckets);
  return subtable.HasEmptiedOldest() ? Republish().ok() : moved;
}

// The preferred entry is taken out in place, since that must not fail.
void PackedTable::Freeze(Address record) {
  if (record == busiest_.leader) busiest_ = {};
  if (record == preferred_) {
    preferred_ = 0;
    outdated_ = true;
  }
  if (outdated_ && block_.address != 0) {
    ft_subtable& first = memory_.arena.At<ft_packed_table>(block_.address).subtables[0];
    if (first.words == 0) Publish(first.hit.value, 0);
  }
  SubtableOf(record).Freeze(record);
}

void PackedTable::Erase(Address record) {
  Freeze(record);
  Subtable& subtable = SubtableOf(record);
  subtable.EraseVersion(record);
  --size_;
  ++changes_;
  if (subtable.Size() == 0) Remove(subtable);
  if (size_ == 0) {
    Discard(prefilter_);
    Discard(next_prefilter_);
  }
  if (outdated_) Republish().IgnoreError();
}

void PackedTable::Observe(Address record, uint64_t packets) {
  SubtableOf(record).recent_packets += packets;
  busiest_.Count(record, packets);
}

void PackedTable::Reorder() {
  if (busiest_.total == 0) return;
  const auto busier = [](const auto& a, const auto& b) {
    return a->recent_packets > b->recent_packets;
  };
  if (!std::ranges::is_sorted(subtables_, busier)) {
    std::ranges::stable_sort(subtables_, busier);
    built_ = {};
    outdated_ = true;
  }
  for (const auto& subtable : subtables_) subtable->recent_packets /= 2;

  const Majority busiest = std::exchange(busiest_, {});
  const ft_record& record = memory_.Record(busiest.leader);
  const bool fit = busiest.IsClear() && record.totals.per_cpu != 0 && record.parked == 0 &&
                   (record.value & FT_HAS_DATA) == 0;
  const Address preferred = fit ? busiest.leader : 0;
  outdated_ |= std::exchange(preferred_, preferred) != preferred;
  if (outdated_ || FirstFiltered() != first_filtered_) Republish().IgnoreError();
}

bool PackedTable::Compact() {
  for (const auto& subtable : subtables_) outdated_ |= subtable->Shrink();
  const auto move = [&](const auto& subtable) { return Move(*subtable, kSlice); };
  if (outdated_) Republish().IgnoreError();
  return std::ranges::any_of(subtables_, move) || BuildPrefilter();
}

void PackedTable::Discard(std::optional<Prefilter>& prefilter) {
  if (prefilter) retired_.push_back(std::exchange(prefilter, std::nullopt)->GetBlock());
}

// It starts over if entries move or subtables change places meanwhile.
bool PackedTable::BuildPrefilter() {
  if (std::ranges::any_of(subtables_, &Subtable::IsMoving)) return false;
  if (!next_prefilter_) {
    if (changes_ <= size_ / 2) return false;
    changes_ = 0;
    built_ = {};
    next_prefilter_ = Prefilter::Create(memory_, subtables_);
  }
  if (next_prefilter_ && built_.subtable < subtables_.size()) {
    const Subtable& subtable = *subtables_[built_.subtable];
    const BucketArray& array = subtable.Arrays().back();
    const uint32_t end = next_prefilter_->BitOf(subtable) != 0 ? array.Buckets() : 0;
    for (uint32_t left = kSlice / next_prefilter_->MarksForEach(subtable);
         left > 0 && built_.bucket < end; --left) {
      array.ForEachIn(built_.bucket++,
                      [&](Address slot) { next_prefilter_->Add(subtable, array.Read(slot).key); });
    }
    if (built_.bucket >= end) built_ = {built_.subtable + 1};
    return true;
  }
  if (!prefilter_ && !next_prefilter_) return false;
  // The programs must have the one that new entries are added to.
  std::swap(prefilter_, next_prefilter_);
  const bool published = Republish().ok();
  if (!published) std::swap(prefilter_, next_prefilter_);
  if (next_prefilter_) memory_.arena.Free(std::exchange(next_prefilter_, std::nullopt)->GetBlock());
  return published;
}

// A subtable that has most of the packets that come so far is probed without asking the prefilter.
size_t PackedTable::FirstFiltered() const {
  if (!prefilter_) return 0;
  const bool has_traffic = subtables_.front()->recent_packets != 0;
  const auto weight = [&](const Subtable& it) {
    return has_traffic ? it.recent_packets : it.Size();
  };
  uint64_t left = 0;
  for (const auto& subtable : subtables_) left += weight(*subtable);
  size_t index = 0;
  for (; index < subtables_.size(); left -= weight(*subtables_[index++])) {
    if (prefilter_->BitOf(*subtables_[index]) != 0 && 2 * weight(*subtables_[index]) < left) break;
  }
  return index;
}

// Returns how many subtables it has.
uint32_t PackedTable::Describe(ft_packed_table& table) const {
  uint32_t count = 0;
  if (preferred_ != 0) {
    const ft_record& record = memory_.Record(preferred_);
    const Subtable& subtable = SubtableOf(preferred_);
    const TableEntry entry = subtable.ArrayOf(record.slot)->Read(record.slot);
    table.subtables[count] = SlotLayout(subtable.Shape().mask, entry).Describe();
    table.subtables[count++].hit = {FT_PER_CPU | CpuCounters::IndexOf(record.totals), record.value};
  }
  for (size_t index = 0; const auto& subtable : subtables_) {
    const uint16_t bit =
        prefilter_ && index++ >= first_filtered_ ? prefilter_->BitOf(*subtable) : 0;
    const absl::Span<const BucketArray> arrays = SearchedArrays(*subtable);
    for (auto array = arrays.rbegin(); array != arrays.rend(); ++array) {
      table.subtables[count] = array->Describe();
      table.subtables[count++].prefilter_bit = bit;
    }
  }
  return count;
}

absl::Status PackedTable::Republish() {
  size_t count = preferred_ != 0 ? 1 : 0;
  for (const auto& subtable : subtables_) count += SearchedArrays(*subtable).size();
  outdated_ = true;
  if (count > FT_MOST_SUBTABLES) return absl::UnavailableError("the BPF table is being resized");
  Arena::Block block;
  if (!subtables_.empty()) {
    const size_t bytes = offsetof(ft_packed_table, subtables) + count * sizeof(ft_subtable);
    const size_t more = prefilter_ ? sizeof(ft_prefilter) : 0;
    ASSIGN_OR_RETURN(block, memory_.arena.Allocate((bytes + more) / sizeof(uint32_t)));
    auto& table = memory_.arena.At<ft_packed_table>(block.address);
    first_filtered_ = FirstFiltered();
    table.count = Describe(table);
    if (prefilter_) {
      table.prefilter = block.address + bytes / sizeof(uint32_t);
      memory_.arena.At<ft_prefilter>(table.prefilter) =
          prefilter_->Describe({table.subtables, count});
    }
  }
  Publish(published_, block.address);
  retired_.push_back(std::exchange(block_, block));
  for (const auto& subtable : subtables_) {
    if (subtable->HasEmptiedOldest()) retired_.push_back(subtable->DropOldest());
  }
  for (const Arena::Block old : std::exchange(retired_, {})) memory_.arena.Free(old);
  outdated_ = false;
  return absl::OkStatus();
}

}  // namespace flowtier
