// Counting packets for an entry of a packed table. offload/bpf/table/totals.h reads the counts.

#ifndef FLOWTIER_BPF_TABLE_COUNTING_H_
#define FLOWTIER_BPF_TABLE_COUNTING_H_

#include "bpf/table/arena.h"

static __always_inline void ft_note_arrival(__u64* arrival) {
  const __u64 now = READ_ONCE(upcalls.latest) + 1;
  if (*arrival != now) *arrival = now;
}

// Counts in the record, and takes what the packed counter has along. While that is in neither place
// the counter says so, and a reader waits.
__noinline int ft_count_in_record(__u32 slot, __u32 generation, __u32 packets, __u32 bytes) {
  const __u32 address = ft_find_record(slot, generation);
  struct ft_record* record = ft_record_at(address);
  __u32* counter = ft_arena_at(slot);
  if (!record || !counter) return 0;
  __u32 taken = READ_ONCE(*counter);
  if (taken >> FT_PACKED_BITS || (taken && !FT_REPLACE(*counter, taken, FT_SPILLING))) taken = 0;
  __sync_fetch_and_add(&record->totals.bytes, bytes + taken % (1 << FT_PACKED_BYTE_BITS));
  __sync_fetch_and_add(&record->totals.packets, packets + (taken >> FT_PACKED_BYTE_BITS));
  if (taken) __sync_lock_test_and_set(counter, 0);
  return 0;
}

__noinline int ft_note_arrival_in_record(__u32 slot) {
  struct ft_record* record = ft_record_at(ft_find_record(slot, 0));
  if (record) ft_note_arrival(&record->arrival);
  return 0;
}

static __always_inline void ft_count_in_slot(struct ft_hit hit, __u32* counter, __u32 seen,
                                             __u32 generation, __u32 packets, __u32 bytes) {
  const __u64 sum = seen + ((__u64)packets << FT_PACKED_BYTE_BITS) + bytes;
  const __u64 byte_sum = (__u64)(seen % (1 << FT_PACKED_BYTE_BITS)) + bytes;
  const bool fits = !(sum >> FT_PACKED_BITS | byte_sum >> FT_PACKED_BYTE_BITS);
  if (__builtin_expect(!fits || !FT_REPLACE(*counter, seen, sum), 0)) {
    ft_count_in_record(hit.counter, generation, packets, bytes);
  }
  if (hit.value & FT_LEARNS) ft_note_arrival_in_record(hit.counter);
}

// What ft_count_per_cpu takes for the entry, or zero if it does not count so.
static __always_inline __u32 ft_cpu_counter_of(struct ft_hit hit) {
  const __u32* packed = hit.counter & FT_PER_CPU ? 0 : ft_arena_at(hit.counter);
  const __u32 seen = packed ? READ_ONCE(*packed) : hit.counter;
  return (__s32)seen < (__s32)FT_PER_CPU ? 0 : seen | (hit.value & FT_LEARNS);
}

static __always_inline struct ft_cpu_counters* ft_own_counters(void) {
  return ft_element(&cpu_counters, bpf_get_smp_processor_id());
}

// `which` is an index, perhaps with FT_LEARNS.
static __always_inline void ft_count_per_cpu(struct ft_cpu_counters* own, __u32 which,
                                             __u32 packets, __u32 bytes) {
  struct ft_cpu_counter* counter = &own->counters[ft_below(which, FT_CPU_COUNTERS)];
  counter->packets += packets;
  counter->bytes += bytes;
  if (__builtin_expect(which & FT_LEARNS, 0)) ft_note_arrival(&counter->arrival);
}

// `generation` is the search's.
static __always_inline void ft_credit(struct ft_hit hit, __u32 generation, __u32 packets,
                                      __u32 bytes) {
  __u32 seen = hit.counter;
  if (!(seen & FT_PER_CPU)) {
    __u32* packed = ft_arena_at(hit.counter);
    if (!packed) return;
    seen = READ_ONCE(*packed);
    if ((__s32)seen < (__s32)FT_PER_CPU) {
      return ft_count_in_slot(hit, packed, seen, generation, packets, bytes);
    }
  }
  struct ft_cpu_counters* own = ft_own_counters();
  if (own) ft_count_per_cpu(own, seen | (hit.value & FT_LEARNS), packets, bytes);
}

#endif  // FLOWTIER_BPF_TABLE_COUNTING_H_
