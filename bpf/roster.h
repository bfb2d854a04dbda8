// Finding and counting a rule in a whole table's roster, which touches one line for both.

#ifndef FLOWTIER_BPF_ROSTER_H_
#define FLOWTIER_BPF_ROSTER_H_

#include "bpf/whole_lines.h"

// A cache that busy neighbours share keeps only what is used often. So a roster that could stay
// there is read several lines at a time, which takes no longer than one.
enum { FT_WARM_TOGETHER = 4, FT_MOST_WARM_LINES = 1 << 15 };

// A seat in two parts, so that what needs only its line can be done before that comes from memory.
struct ft_seat {
  __u32 line;
  __u32 place;  // From 1. Zero for no seat.
};

// A branch for each seat would be mispredicted, which throws away the work done during that wait.
static __always_inline __u32 ft_roster_place(const struct ft_seats* seats, __be32 address) {
  __u32 place = 0;
#pragma unroll
  for (int i = 0; i < FT_LINE_SEATS; i++) {
    __s64 negative_if_equal = (__s64)(READ_ONCE(seats->addresses[i]) ^ address) - 1;
    barrier_var(negative_if_equal);
    __s64 ones_if_equal = negative_if_equal >> 63;
    barrier_var(ones_if_equal);
    place |= ones_if_equal & (i + 1);
  }
  return place;
}

// The seat of the rule that matches. `first_word` is the key's, with the port's number.
static __always_inline struct ft_seat ft_roster_find(__u32 table, const struct ft_key* key,
                                                     __u64 first_word) {
  const struct ft_roster* roster = &ft_whole_table_at(table)->roster;
  const __be32 address =
      (key->ipv4_src & roster->source_mask) | (key->ipv4_dst & roster->destination_mask);
  if (!address || (first_word & roster->first_mask) != roster->first_word)
    return (struct ft_seat){};
  const __u32 line = ft_roster_line(roster, config.seeds[0], address);
  void* part = ft_whole_part(table, line);
  const struct ft_seats* seats = part ? ft_element(part, line % FT_PART_LINES) : 0;
  if (!seats) return (struct ft_seat){};
  if (roster->lines <= FT_MOST_WARM_LINES) {
    ft_prefetch(seats->addresses);
#pragma unroll
    for (int i = 1; i < FT_WARM_TOGETHER; i++)
      ft_prefetch(ft_element(part, (line ^ i) % FT_PART_LINES));
  }
  return (struct ft_seat){line, ft_roster_place(seats, address)};
}

// The slate is wiped before its counts reach the entry. So whoever reads the entry and then the
// slate may miss them for a moment, but never sees them twice.
static __always_inline void ft_roster_credit(__u32 table, struct ft_seat seat, __u64 packets,
                                             __u64 bytes) {
  struct ft_seats* seats = ft_whole_line(table, seat.line);
  if (!seats) return;
  const __u32 index = (seat.place - 1) % FT_LINE_SEATS;
  __u32* slate = &seats->slates[index];
  const __u32 byte_mask = (1 << FT_SLATE_BYTE_BITS) - 1;
  const __u32 seen = READ_ONCE(*slate);
  const __u64 sum = seen + (packets << FT_SLATE_BYTE_BITS) + bytes;
  const bool fits = (seen & byte_mask) + bytes <= byte_mask && !(sum >> 32);
  if (fits && __sync_val_compare_and_swap(slate, seen, sum) == seen) return;

  const __u32 at =
      ft_roster_owner(&ft_whole_table_at(table)->roster, seat.line * FT_LINE_SEATS + index);
  const union ft_whole_line* owners = ft_whole_line(table, at / FT_LINE_OWNERS);
  if (!owners) return;
  const __u32 wiped = __sync_lock_test_and_set(slate, 0);
  ft_whole_add(ft_whole_line(table, owners->owners[at % FT_LINE_OWNERS]),
               packets + (wiped >> FT_SLATE_BYTE_BITS), bytes + (wiped & byte_mask));
}

#endif  // FLOWTIER_BPF_ROSTER_H_
