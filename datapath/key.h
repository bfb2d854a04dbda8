// FlowKey: the header fields of a packet, or a mask over them, as a value with bitwise operators.

#ifndef FLOWTIER_DATAPATH_KEY_H_
#define FLOWTIER_DATAPATH_KEY_H_

#include <bit>
#include <cstdint>
#include <utility>

#include "bpf/layout.h"

namespace flowtier {

struct FlowKey : ft_key {
  FlowKey() : ft_key{} {}

  bool Any() const {
    uint64_t any = 0;
    for (uint64_t word : words) any |= word;
    return any != 0;
  }

  int CountBits() const {
    int bits = 0;
    for (uint64_t word : words) bits += std::popcount(word);
    return bits;
  }

  // As masks: whether every bit of `other` is also set here.
  bool Covers(const FlowKey& other) const { return !(other & ~*this).Any(); }

  // Whether this key and `other` agree on the bits of `mask`.
  bool Agrees(const FlowKey& other, const FlowKey& mask) const {
    return !((*this ^ other) & mask).Any();
  }

  // Takes the bits of `mask` from `value`.
  void Assign(const FlowKey& value, const FlowKey& mask) {
    *this = (*this & ~mask) | (value & mask);
  }

  // Hashes the bits of `mask`, skipping the words that it leaves out.
  uint64_t Hash(const FlowKey& mask, uint64_t seed) const {
    for (int i = 0; i < FT_KEY_WORDS; ++i) {
      if (mask.words[i] != 0) seed = ft_mix(seed, words[i] & mask.words[i]);
    }
    return ft_mix(seed, 0);
  }

  FlowKey& operator|=(const FlowKey& other) { return *this = *this | other; }
  FlowKey& operator&=(const FlowKey& other) { return *this = *this & other; }

  friend FlowKey operator&(FlowKey a, const FlowKey& b) {
    for (int i = 0; i < FT_KEY_WORDS; ++i) a.words[i] &= b.words[i];
    return a;
  }
  friend FlowKey operator|(FlowKey a, const FlowKey& b) {
    for (int i = 0; i < FT_KEY_WORDS; ++i) a.words[i] |= b.words[i];
    return a;
  }
  friend FlowKey operator^(FlowKey a, const FlowKey& b) {
    for (int i = 0; i < FT_KEY_WORDS; ++i) a.words[i] ^= b.words[i];
    return a;
  }
  friend FlowKey operator~(FlowKey a) {
    for (auto& word : a.words) word = ~word;
    return a;
  }
  friend bool operator==(const FlowKey& a, const FlowKey& b) { return !(a ^ b).Any(); }

  template <typename H>
  friend H AbslHashValue(H state, const FlowKey& key) {
    return H::combine_contiguous(std::move(state), key.words, FT_KEY_WORDS);
  }
};

static_assert(sizeof(FlowKey) == FT_KEY_WORDS * sizeof(uint64_t));

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_KEY_H_
