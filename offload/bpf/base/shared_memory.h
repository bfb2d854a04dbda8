// What the writers of the programs' arrays have in common.

#ifndef FLOWTIER_OFFLOAD_BPF_BASE_SHARED_MEMORY_H_
#define FLOWTIER_OFFLOAD_BPF_BASE_SHARED_MEMORY_H_

#include <atomic>
#include <cstdint>
#include <type_traits>
#include <vector>

namespace flowtier {

// Makes a word, and everything written before it, visible to the programs.
template <typename T>
void Publish(T& word, std::type_identity_t<T> value) {
  std::atomic_ref(word).store(value, std::memory_order_release);
}

template <typename T>
T Acquire(const T& word) {
  return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
}

// An idle store would still take the cache line from every CPU that forwards.
template <typename T>
void PublishIfChanged(T& word, std::type_identity_t<T> value) {
  if (word != value) Publish(word, value);
}

// Hands out a range of an array's indices, freed ones first, which keeps the used part dense.
class Indices {
 public:
  Indices(uint32_t first, uint32_t end) : next_(first), end_(end) {}

  size_t Available() const { return end_ - next_ + freed_.size(); }

  uint32_t Take() {
    if (freed_.empty()) return next_++;
    const uint32_t index = freed_.back();
    freed_.pop_back();
    return index;
  }

  void Free(uint32_t index) { freed_.push_back(index); }

 private:
  uint32_t next_;
  uint32_t end_;
  std::vector<uint32_t> freed_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_BASE_SHARED_MEMORY_H_
