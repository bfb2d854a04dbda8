// Keys: the fields of a packet, or a mask over them, as values with bitwise operators.

#ifndef FLOWTIER_DATAPATH_MODEL_KEY_H_
#define FLOWTIER_DATAPATH_MODEL_KEY_H_

#include <bit>
#include <cstdint>
#include <utility>

#include "bpf/layout.h"

namespace flowtier {

template <typename Layout>
struct Key : Layout {
  using Layout::words;
  static constexpr int kWords = sizeof(Layout) / sizeof(uint64_t);

  Key() : Layout{} {}

  bool Any() const {
    return AnyWord([&](int i) { return words[i]; });
  }

  int CountBits() const {
    int bits = 0;
    for (uint64_t word : words) bits += std::popcount(word);
    return bits;
  }

  // As masks: whether every bit of `other` is also set here.
  bool Covers(const Key& other) const {
    return !AnyWord([&](int i) { return other.words[i] & ~words[i]; });
  }

  // Whether this key and `other` agree on the bits of `mask`.
  bool Agrees(const Key& other, const Key& mask) const {
    return !AnyWord([&](int i) { return (words[i] ^ other.words[i]) & mask.words[i]; });
  }

  // Takes the bits of `mask` from `value`.
  void Assign(const Key& value, const Key& mask) { *this = (*this & ~mask) | (value & mask); }

  // Hashes the bits of `mask`, skipping the words that it leaves out.
  uint64_t Hash(const Key& mask, uint64_t seed) const {
    for (int i = 0; i < kWords; ++i) {
      if (mask.words[i] != 0) seed = ft_mix(seed, words[i] & mask.words[i]);
    }
    return ft_mix(seed, 0);
  }

  Key& operator|=(const Key& other) { return *this = *this | other; }
  Key& operator&=(const Key& other) { return *this = *this & other; }

  friend Key operator&(const Key& a, const Key& b) {
    return Of([&](int i) { return a.words[i] & b.words[i]; });
  }
  friend Key operator|(const Key& a, const Key& b) {
    return Of([&](int i) { return a.words[i] | b.words[i]; });
  }
  friend Key operator^(const Key& a, const Key& b) {
    return Of([&](int i) { return a.words[i] ^ b.words[i]; });
  }
  friend Key operator~(const Key& a) {
    return Of([&](int i) { return ~a.words[i]; });
  }
  friend bool operator==(const Key& a, const Key& b) {
    return !AnyWord([&](int i) { return a.words[i] ^ b.words[i]; });
  }

  template <typename H>
  friend H AbslHashValue(H state, const Key& key) {
    return H::combine_contiguous(std::move(state), key.words, kWords);
  }

 private:
  // Unrolled, so that an expression's temporaries stay in registers. As loops they go through
  // memory, where each copy stalls on the stores before it.
  static Key Of(auto word) {
    Key key;
#pragma GCC unroll 64
    for (int i = 0; i < kWords; ++i) key.words[i] = word(i);
    return key;
  }

  static bool AnyWord(auto word) {
    uint64_t any = 0;
#pragma GCC unroll 64
    for (int i = 0; i < kWords; ++i) any |= word(i);
    return any != 0;
  }
};

// The header fields that every tier reads.
using FlowKey = Key<ft_key>;

static_assert(sizeof(FlowKey) == FT_KEY_WORDS * sizeof(uint64_t));

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_KEY_H_
