// Slab: objects that keep their addresses, packed together so that a walk over a million of them
// runs at the speed of memory, rather than waiting for each. For one thread at a time.

#ifndef FLOWTIER_DATAPATH_BASE_SLAB_H_
#define FLOWTIER_DATAPATH_BASE_SLAB_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace flowtier {

template <typename T>
class Slab {
 public:
  using Id = uint32_t;

  // Makes an object in the first free place.
  Id Add() {
    while (first_open_ < used_.size() && ~used_[first_open_] == 0) ++first_open_;
    if (first_open_ == used_.size()) {
      used_.emplace_back();
      chunks_.emplace_back();
    }
    uint64_t& used = used_[first_open_];
    if (used == 0) chunks_[first_open_] = std::make_unique<Chunk>();
    const int slot = std::countr_one(used);
    used |= uint64_t{1} << slot;
    (*chunks_[first_open_])[slot].emplace();
    return first_open_ * kChunkSlots + slot;
  }

  T& operator[](Id id) const { return *(*chunks_[id / kChunkSlots])[id % kChunkSlots]; }

  // Null if the place is free.
  T* Find(Id id) const {
    return (used_[id / kChunkSlots] >> id % kChunkSlots & 1) != 0 ? &(*this)[id] : nullptr;
  }

  void Erase(Id id) {
    const size_t chunk = id / kChunkSlots;
    (*chunks_[chunk])[id % kChunkSlots].reset();
    used_[chunk] &= ~(uint64_t{1} << id % kChunkSlots);
    if (used_[chunk] == 0) chunks_[chunk].reset();
    first_open_ = std::min(first_open_, chunk);
  }

  size_t Chunks() const { return used_.size(); }

  // Takes one chunk's objects through the stages, so that each stage can prefetch what the next
  // will follow. None may add or erase.
  template <typename... Stages>
  void ForEachIn(size_t chunk, Stages... stages) const {
    const auto run = [&](auto& stage) {
      for (uint64_t left = used_[chunk]; left != 0; left &= left - 1) {
        stage(*(*chunks_[chunk])[std::countr_zero(left)]);
      }
    };
    (run(stages), ...);
  }

  template <typename... Stages>
  void ForEach(Stages... stages) const {
    for (size_t chunk = 0; chunk < Chunks(); ++chunk) ForEachIn(chunk, std::ref(stages)...);
  }

 private:
  static constexpr size_t kChunkSlots = 64;
  using Chunk = std::array<std::optional<T>, kChunkSlots>;

  std::vector<uint64_t> used_;                  // A bit for each slot.
  std::vector<std::unique_ptr<Chunk>> chunks_;  // Null if empty.
  size_t first_open_ = 0;                       // All before it are full.
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_BASE_SLAB_H_
