// Finding and counting a rule in a whole table's address index, which touches one line for both.

#ifndef FLOWTIER_BPF_ADDRESS_INDEX_H_
#define FLOWTIER_BPF_ADDRESS_INDEX_H_

#include "bpf/whole_lines.h"

// A cache that busy neighbours share keeps only what is used often. So an address index that could
// stay there is read several lines at a time, which takes no longer than one.
enum { FT_WARM_TOGETHER = 4, FT_MOST_WARM_LINES = 1 << 15 };

// A slot in two parts, so that what needs only its line can be done before that comes from memory.
struct ft_index_slot {
  __u32 line;
  __u32 place;  // From 1. Zero for no slot.
};

// A branch for each slot would be mispredicted, which throws away the work done during that wait.
static __always_inline __u32 ft_index_place(const struct ft_index_slots* slots, __be32 address) {
  __u32 place = 0;
#pragma unroll
  for (int i = 0; i < FT_LINE_SLOTS; i++) {
    __s64 negative_if_equal = (__s64)(READ_ONCE(slots->addresses[i]) ^ address) - 1;
    barrier_var(negative_if_equal);
    __s64 ones_if_equal = negative_if_equal >> 63;
    barrier_var(ones_if_equal);
    place |= ones_if_equal & (i + 1);
  }
  return place;
}

// The slot of the rule that matches. `first_word` is the key's, with the port's number.
static __always_inline struct ft_index_slot ft_index_find(__u32 table, const struct ft_key* key,
                                                          __u64 first_word) {
  const struct ft_address_index* address_index = &ft_whole_table_at(table)->address_index;
  const __be32 address = (key->ipv4_src & address_index->source_mask) |
                         (key->ipv4_dst & address_index->destination_mask);
  if (!address || (first_word & address_index->first_mask) != address_index->first_word)
    return (struct ft_index_slot){};
  const __u32 line = ft_index_line(address_index, config.seeds[0], address);
  void* part = ft_whole_part(table, line);
  const struct ft_index_slots* slots = part ? ft_element(part, line % FT_PART_LINES) : 0;
  if (!slots) return (struct ft_index_slot){};
  if (address_index->lines <= FT_MOST_WARM_LINES) {
    ft_prefetch(slots->addresses);
#pragma unroll
    for (int i = 1; i < FT_WARM_TOGETHER; i++)
      ft_prefetch(ft_element(part, (line ^ i) % FT_PART_LINES));
  }
  return (struct ft_index_slot){line, ft_index_place(slots, address)};
}

// The packed counter is wiped before its counts reach the entry. So whoever reads the entry and
// then the packed counter may miss them for a moment, but never sees them twice.
static __always_inline void ft_index_credit(__u32 table, struct ft_index_slot slot, __u64 packets,
                                            __u64 bytes) {
  struct ft_index_slots* slots = ft_whole_line(table, slot.line);
  if (!slots) return;
  const __u32 index = (slot.place - 1) % FT_LINE_SLOTS;
  __u32* packed = &slots->counters[index];
  const __u32 byte_mask = (1 << FT_PACKED_BYTE_BITS) - 1;
  const __u32 seen = READ_ONCE(*packed);
  const __u64 sum = seen + (packets << FT_PACKED_BYTE_BITS) + bytes;
  const bool fits = (seen & byte_mask) + bytes <= byte_mask && !(sum >> 32);
  if (fits && __sync_val_compare_and_swap(packed, seen, sum) == seen) return;

  const __u32 at =
      ft_index_owner(&ft_whole_table_at(table)->address_index, slot.line * FT_LINE_SLOTS + index);
  const union ft_whole_line* owners = ft_whole_line(table, at / FT_LINE_OWNERS);
  if (!owners) return;
  const __u32 wiped = __sync_lock_test_and_set(packed, 0);
  ft_whole_add(ft_whole_line(table, owners->owners[at % FT_LINE_OWNERS]),
               packets + (wiped >> FT_PACKED_BYTE_BITS), bytes + (wiped & byte_mask));
}

#endif  // FLOWTIER_BPF_ADDRESS_INDEX_H_
