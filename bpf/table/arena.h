// Reaching the arena's words, and a slot's record.

#ifndef FLOWTIER_BPF_TABLE_ARENA_H_
#define FLOWTIER_BPF_TABLE_ARENA_H_

#include "bpf/maps.h"

// A function that is not inlined can take or give a hit only as one word.
static __always_inline __u64 ft_pack(struct ft_hit hit) {
  return (__u64)hit.value << 32 | hit.counter;
}

static __always_inline struct ft_hit ft_unpack(__u64 word) {
  return (struct ft_hit){word, word >> 32};
}

static __always_inline struct ft_part* ft_part_of(__u32 address) {
  void* part = ft_element(&arena, address / FT_PART_WORDS);
  return part ? ft_element(part, 0) : 0;
}

// No address that a program can find is null, but the verifier cannot know.
static __always_inline void* ft_arena_at(__u64 address) {
  FT_HIDE(address);
  if (__builtin_expect(address < FT_FIXED_WORDS, 1)) return &fixed_part.words[address];
  struct ft_part* part = ft_part_of(address);
  return part ? &part->words[ft_below(address, FT_PART_WORDS)] : 0;
}

static __always_inline __u32 ft_owner_of(__u64 slot) {
  FT_HIDE(slot);
  if (slot < FT_FIXED_WORDS) return READ_ONCE(fixed_part.owners[slot / 2]);
  const struct ft_part* part = ft_part_of(slot);
  return part ? READ_ONCE(part->owners[ft_below(slot, FT_PART_WORDS) / 2]) : 0;
}

enum { FT_TOO_OLD = 1 };

// A record's address is even, as the verifier must see for its atomic operations.
static __always_inline struct ft_record* ft_record_at(__u32 address) {
  return address > FT_TOO_OLD ? ft_arena_at(address & ~1) : 0;
}

// The address of the slot's record in this generation, or zero if it has none. Flows have no
// generations, and give zero. FT_TOO_OLD says that the list is too long to tell.
__noinline int ft_find_record(__u32 slot, __u32 generation) {
  __u32 address = ft_owner_of(slot);
  if (!generation) return address;
#pragma nounroll
  for (int i = 0; i < FT_MOST_VERSIONS; i++) {
    const struct ft_record* record = ft_record_at(address);
    if (!record) return 0;
    if (record->born <= generation && generation < READ_ONCE(record->died)) return address;
    address = READ_ONCE(record->older);
  }
  return FT_TOO_OLD;
}

#endif  // FLOWTIER_BPF_TABLE_ARENA_H_
