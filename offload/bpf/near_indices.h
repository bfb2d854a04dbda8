// Hands out the indices of an array, each as soon after a wanted one as it can.

#ifndef FLOWTIER_OFFLOAD_BPF_NEAR_INDICES_H_
#define FLOWTIER_OFFLOAD_BPF_NEAR_INDICES_H_

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace flowtier {

class NearIndices {
 public:
  explicit NearIndices(size_t size) : free_(size / kBits, UINT64_MAX), available_(size) {
    free_.push_back(Bit(size) - 1);
  }

  size_t Available() const { return available_; }

  // Some index must be available. After the last comes the first.
  uint32_t Take(uint32_t wanted) {
    size_t word = wanted / kBits;
    uint64_t choice = free_[word] & -Bit(wanted);
    while (choice == 0) choice = free_[word = (word + 1) % free_.size()];
    const uint32_t index = word * kBits + std::countr_zero(choice);
    free_[word] &= ~Bit(index);
    --available_;
    return index;
  }

  void Free(uint32_t index) {
    free_[index / kBits] |= Bit(index);
    ++available_;
  }

 private:
  static constexpr size_t kBits = 64;
  static uint64_t Bit(size_t index) { return uint64_t{1} << index % kBits; }

  std::vector<uint64_t> free_;
  size_t available_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_NEAR_INDICES_H_
