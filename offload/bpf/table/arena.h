// Arena: the memory of all packed tables. It gains a part when a block does not fit, and gives back
// the parts that fall empty. What is in use when this process ends stays with the programs.
// Thread-safe.

#ifndef FLOWTIER_OFFLOAD_BPF_TABLE_ARENA_H_
#define FLOWTIER_OFFLOAD_BPF_TABLE_ARENA_H_

#include <array>
#include <cstdint>
#include <deque>
#include <tuple>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/status/statusor.h"
#include "bpf/table/layout.h"
#include "datapath/base/mutex.h"
#include "datapath/base/posix.h"
#include "offload/bpf/base/grace_periods.h"
#include "offload/restart/count_note.h"

namespace flowtier {

// The index of a word of the arena. Zero is none.
using Address = uint32_t;

class Arena {
 public:
  struct Block {
    Address address = 0;
    uint32_t words = 0;
  };

  // Whether most packets will read it.
  enum class Use : uint8_t { kHot, kCold };

  // `parts` is the programs' map of maps. All must outlive the arena.
  Arena(ft_fixed_part& fixed, MapWord fixed_at, int parts, GracePeriods& grace);

  // Zeroed, and aligned to two cache lines. It lies in one part, unless it is larger than that.
  // Each part that it has to add takes about a millisecond.
  absl::StatusOr<Block> Allocate(size_t words, Use use = Use::kHot);

  // Both take effect, in order, once no program that is running now can be using the memory.
  void Free(Block block);
  void FreeSlot(Address slot) { Free({slot, 0}); }

  // Gives back an empty part, if there is one.
  bool Shrink();

  template <typename T = uint32_t>
  T& At(Address address) const {
    return *static_cast<T*>(
        static_cast<void*>(parts_[address / FT_PART_WORDS].words + address % FT_PART_WORDS));
  }
  // Zero if the slot is free.
  Address& Owner(Address slot) const {
    return parts_[slot / FT_PART_WORDS].owners[slot % FT_PART_WORDS / 2];
  }

  // Where the next daemon finds a word.
  MapWord Locate(Address address) const {
    const MapWord start = parts_[address / FT_PART_WORDS].start;
    return {start.map_id, start.word + address % FT_PART_WORDS};
  }

 private:
  // The fixed part has several of these.
  struct Part {
    uint32_t* words = nullptr;
    Address* owners = nullptr;
    MapWord start = {};
    Mapping memory;
  };

  // Whether it is beyond the fixed part, its words, and its address.
  using BySize = std::tuple<bool, uint32_t, Address>;

  // Empty if no free block is large enough.
  Block Reuse(uint32_t words, Use use);
  // Takes them from new parts, which are zero already.
  absl::StatusOr<Block> Grow(uint32_t words);
  absl::Status AddPart(uint32_t index);
  void Reclaim() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddFree(Block block) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Block TakeFree(Address address) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int parts_map_;
  GracePeriods& grace_;
  std::array<Part, FT_PARTS> parts_;

  mutable Mutex mutex_;
  std::array<bool, FT_PARTS> taken_ ABSL_GUARDED_BY(mutex_) = {};
  uint32_t fixed_free_ ABSL_GUARDED_BY(mutex_) = 0;  // Words.
  // The free blocks, each within a part.
  absl::btree_map<Address, uint32_t> by_address_ ABSL_GUARDED_BY(mutex_);
  absl::btree_set<BySize> by_size_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::pair<GracePeriods::Ticket, Block>> freed_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_TABLE_ARENA_H_
