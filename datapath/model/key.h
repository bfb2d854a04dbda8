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
#pragma GCC unroll 32
    for (int i = 0; i < kWords; ++i) key.words[i] = word(i);
    return key;
  }

  static bool AnyWord(auto word) {
    uint64_t any = 0;
#pragma GCC unroll 32
    for (int i = 0; i < kWords; ++i) any |= word(i);
    return any != 0;
  }
};

// The header fields that every tier reads.
using FlowKey = Key<ft_key>;

// Big-endian, like ft_key, so that an xreg or xxreg is just a run of registers.
struct MetadataLayout {
  union {
    __u64 words[23];
    struct {
      __be32 registers[16];
      __be64 metadata;
      __u8 ct_label[16];
      __be32 ct_mark;
      __be32 ct_state;
      __be32 conj_id;
      __be32 dp_hash;
      __u8 nd_target[16];
      __u8 nd_sll[6];
      __be16 ct_zone;
      __u8 nd_tll[6];
      __be32 tun_src;
      __be32 tun_dst;
      __be64 tun_id;
      __u8 tun_ipv6_src[16];
      __u8 tun_ipv6_dst[16];
    };
  };
};

// The fields that only translation knows, and that no flow matches on. Most are set by actions, and
// so follow from the headers. Neighbour discovery's are read from the packet, and a tunnel's come
// with it.
using MetadataKey = Key<MetadataLayout>;

static_assert(sizeof(FlowKey) == FT_KEY_WORDS * sizeof(uint64_t));

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_KEY_H_
