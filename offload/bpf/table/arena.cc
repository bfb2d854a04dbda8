#include "offload/bpf/table/arena.h"

#include <bpf/bpf.h>

#include <algorithm>
#include <cstring>

#include "datapath/base/status_macros.h"
#include "offload/bpf/base/inner_map.h"
#include "offload/bpf/base/libbpf.h"
#include "offload/bpf/base/shared_memory.h"

namespace flowtier {

namespace {

constexpr uint32_t kAlignment = 2 * FT_LINE_WORDS;

bool IsFixed(Address address) { return address < FT_FIXED_WORDS; }

Address EndOfPart(Address address) {
  return IsFixed(address) ? uint32_t{FT_FIXED_WORDS}
                          : (address / FT_PART_WORDS + 1) * FT_PART_WORDS;
}

}  // namespace

Arena::Arena(ft_fixed_part& fixed, MapWord fixed_at, int parts, GracePeriods& grace)
    : parts_map_(parts), grace_(grace) {
  fixed_at.word += offsetof(ft_fixed_part, words) / sizeof(uint32_t);
  for (Address start = 0; IsFixed(start); start += FT_PART_WORDS) {
    parts_[start / FT_PART_WORDS] = {
        fixed.words + start, fixed.owners + start / 2, {fixed_at.map_id, fixed_at.word + start}};
  }
  const MutexLock lock(mutex_);
  std::fill_n(taken_.begin(), int{FT_FIXED_WORDS} / FT_PART_WORDS, true);
  AddFree({kAlignment, FT_FIXED_WORDS - kAlignment});
}

absl::StatusOr<Arena::Block> Arena::Allocate(size_t words, Use use) {
  words =
      std::min<size_t>((words + kAlignment - 1) / kAlignment * kAlignment, 1 << FT_ADDRESS_BITS);
  const Block block = Reuse(words, use);
  if (block.address == 0) return Grow(words);
  std::memset(&At(block.address), 0, words * sizeof(uint32_t));
  std::fill_n(&Owner(block.address), words / 2, 0);
  return block;
}

// Cold blocks take a little of the fixed part too, so that a small switch needs no other.
Arena::Block Arena::Reuse(uint32_t words, Use use) {
  const MutexLock lock(mutex_);
  Reclaim();
  const bool beyond = use == Use::kCold && fixed_free_ < FT_FIXED_WORDS / 16 * 15;
  auto best = by_size_.lower_bound(BySize(beyond, words, 0));
  if (best != by_size_.end() && std::get<bool>(*best))
    best = by_size_.lower_bound(BySize(true, words, 0));
  if (best == by_size_.end()) return {};
  const Block found = TakeFree(std::get<2>(*best));
  AddFree({found.address + words, found.words - words});
  return {found.address, words};
}

// Other threads go on while it makes the parts.
absl::StatusOr<Arena::Block> Arena::Grow(uint32_t words) {
  const uint32_t count = (words + FT_PART_WORDS - 1) / FT_PART_WORDS;
  uint32_t first;
  {
    const MutexLock lock(mutex_);
    const auto run = std::ranges::search_n(taken_, count, false);
    if (run.empty()) return absl::ResourceExhaustedError("the BPF table is as large as it can be");
    std::ranges::fill(run, true);
    first = run.begin() - taken_.begin();
  }
  absl::Status status;
  uint32_t added = 0;
  while (added < count && (status = AddPart(first + added)).ok()) ++added;

  const MutexLock lock(mutex_);
  std::fill_n(taken_.begin() + first + added, count - added, false);
  const Block block = {first * FT_PART_WORDS, status.ok() ? words : 0};
  AddFree({block.address + block.words, added * FT_PART_WORDS - block.words});
  RETURN_IF_ERROR(status);
  return block;
}

absl::Status Arena::AddPart(uint32_t index) {
  const bpf_map_create_opts options = {.sz = sizeof(options), .map_flags = BPF_F_MMAPABLE};
  const Descriptor map(bpf_map_create(BPF_MAP_TYPE_ARRAY, "ft_part", sizeof(uint32_t),
                                      sizeof(ft_part), 1, &options));
  if (!map) return SystemError("enlarge the BPF table");
  ASSIGN_OR_RETURN(Mapping memory, Mapping::Create(sizeof(ft_part), map.Get()));
  RETURN_IF_ERROR(SetInnerMap(parts_map_, index, map.Get()));
  ft_part& part = *memory.At<ft_part>();
  parts_[index] = {part.words, part.owners,
                   MapWord::At(MapInfo(map.Get()).id, offsetof(ft_part, words)), std::move(memory)};
  return absl::OkStatus();
}

void Arena::Free(Block block) {
  if (block.address == 0) return;
  const MutexLock lock(mutex_);
  Reclaim();
  freed_.emplace_back(grace_.Request(), block);
}

void Arena::Reclaim() {
  for (; !freed_.empty() && grace_.Passed(freed_.front().first); freed_.pop_front()) {
    const Block block = freed_.front().second;
    block.words == 0 ? Publish(Owner(block.address), 0) : AddFree(block);
  }
}

void Arena::AddFree(Block block) {
  const Address end = block.address + block.words;
  for (Address start = block.address; start < end;) {
    const Address part_end = EndOfPart(start);
    Block piece = {start, std::min(end, part_end) - start};
    start += piece.words;
    if (start != part_end && by_address_.contains(start)) piece.words += TakeFree(start).words;
    const auto after = by_address_.lower_bound(piece.address);
    if (after != by_address_.begin()) {
      const auto [address, words] = *std::prev(after);
      if (address + words == piece.address && EndOfPart(address) == part_end)
        piece = {address, TakeFree(address).words + piece.words};
    }
    by_address_.emplace(piece.address, piece.words);
    by_size_.emplace(!IsFixed(piece.address), piece.words, piece.address);
    if (IsFixed(piece.address)) fixed_free_ += piece.words;
  }
}

Arena::Block Arena::TakeFree(Address address) {
  const uint32_t words = by_address_.extract(address).mapped();
  by_size_.erase({!IsFixed(address), words, address});
  if (IsFixed(address)) fixed_free_ -= words;
  return {address, words};
}

bool Arena::Shrink() {
  const MutexLock lock(mutex_);
  Reclaim();
  const auto empty = by_size_.lower_bound(BySize(true, FT_PART_WORDS, 0));
  if (empty == by_size_.end()) return false;
  const Address address = std::get<2>(*empty);
  if (!ClearInnerMap(parts_map_, address / FT_PART_WORDS).ok()) return false;
  TakeFree(address);
  parts_[address / FT_PART_WORDS] = {};
  taken_[address / FT_PART_WORDS] = false;
  return true;
}

}  // namespace flowtier
