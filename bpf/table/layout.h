// The packed table, which holds a port's flows, a stage's flows, and a whole table's rules and
// outcomes. Valid as both C and C++.
//
//   ft_packed_table -> ft_subtable, one for each mask -> bucket, one cache line -> slot ->
//   ft_record
//
// A packet reads one bucket, which has all that it needs: the key, the value and a counter. That
// fits because a slot has only the words of the key in which the subtable's entries differ. What
// they all have in common is in the ft_subtable, and is tested before any hashing.
//
// An ft_packed_table and its subtables hardly ever change in place. To add a subtable, reorder them
// or give one new buckets, the daemon writes another, stores its address, and frees the old one a
// grace period later.

#ifndef FLOWTIER_BPF_TABLE_LAYOUT_H_
#define FLOWTIER_BPF_TABLE_LAYOUT_H_

#include "bpf/layout.h"

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

// ---- The arena ---------------------------------------------------------------------------------

// All of this lies in one array of 32-bit words. An address is the index of a word, and zero is
// none. The arena begins with a fixed part, which a program reaches without a lookup. The other
// parts are BPF maps that come and go.
enum { FT_ADDRESS_BITS = 30, FT_PART_WORDS = 1 << 19, FT_LINE_WORDS = 16 };
enum { FT_PARTS = (1 << FT_ADDRESS_BITS) / FT_PART_WORDS, FT_FIXED_WORDS = 4 * FT_PART_WORDS };

// The owner at half of a slot's address is its record. What lies around the words also lets the
// verifier see that no offset from one leaves the map.
#define FT_ARENA_PART(name, size)    \
  struct name {                      \
    __u32 margin[2 * FT_LINE_WORDS]; \
    __u32 words[size];               \
    __u32 owners[(size) / 2];        \
  } __attribute__((aligned(128)))

FT_ARENA_PART(ft_fixed_part, FT_FIXED_WORDS);
FT_ARENA_PART(ft_part, FT_PART_WORDS);

// ---- Buckets -----------------------------------------------------------------------------------

// A bucket begins with a 64-bit control word. Each of its low seven bytes is a slot's tag, or zero
// if that is empty. The top byte counts the entries that found the bucket full, and went on.
enum {
  FT_CONTROL_WORDS = 2,
  FT_MOST_SLOTS = 7,
  FT_OVERFLOW_SHIFT = 56,
  FT_MOST_PROBES = 32,
};

// A slot is these words, and its address is that of the counter:
//
//   action data, last first | counter | key | value, unless the subtable has it
enum { FT_KEY_TERMS = 2 * FT_KEY_WORDS, FT_DATA_WORDS = 6 };

// The counter is usually packed: some packets and bytes, which move to the record when they no
// longer fit. Otherwise it has one of these.
enum { FT_PACKED_BYTE_BITS = 20, FT_PACKED_BITS = 30 };
static const __u32 FT_PER_CPU = 1U << 30;  // With the index of an ft_cpu_counter.
static const __u32 FT_FROZEN = 1U << 31;   // With what it had. Programs go by the record.
static const __u32 FT_SPILLING = ~0U;      // A program is moving the counts to the record.

// The words of a key that are hashed.
struct ft_terms {
  __u8 count;  // At least one.
  __u8 unused[3];
  __u8 offsets[FT_KEY_TERMS];  // In bytes.
  __u32 masks[FT_KEY_TERMS];
};

static inline __attribute__((always_inline)) __u64 ft_hash_term(__u64 hash, __u32 word) {
  return (hash ^ word) * 0x9e3779b97f4a7c15ULL;
}

static inline __attribute__((always_inline)) __u64 ft_end_hash(__u64 hash) {
  return ft_hash_term(hash, hash >> 32);
}

static inline __attribute__((always_inline)) __u8 ft_tag(__u64 hash) { return hash >> 24 | 0x80; }

// These two give the offset of a bucket in an array of so many words.
static inline __attribute__((always_inline)) __u32 ft_own_bucket(__u64 hash, __u32 words,
                                                                 __u32 mask) {
  return ft_bucket(hash >> 32, words) & mask;
}

// The steps grow, so that full buckets do not form runs.
static inline __attribute__((always_inline)) __u32 ft_next_bucket(__u32 bucket, __u32 probes,
                                                                  __u32 words, __u32 mask) {
  return (bucket + probes * -mask) % words;
}

// ---- Tables ------------------------------------------------------------------------------------

enum { FT_MOST_SUBTABLES = 128 };

// What a search gives. Both are zero for no match.
struct ft_hit {
  __u32 counter;  // The slot's address, or an FT_PER_CPU counter.
  __u32 value;
};

struct ft_subtable {
  union {
    __u64 slot_offsets;  // From their bucket, in bytes. See ft_first_match.
    struct ft_hit hit;   // With no buckets, it is one busy entry, all of whose words are common.
  };
  __u32 first_bucket;
  __u32 words;          // Of all its buckets, which have one cache line each or two.
  __u32 value;          // That all its entries have, or zero.
  __u16 prefilter_bit;  // Zero if it is searched whatever the prefilter says.
  __u8 common_count;    // The first is tested in any case.
  __u8 unused;
  __u32 bucket_mask;  // Of an address: minus the words of a bucket.
  __u8 common_offsets[FT_KEY_WORDS + 2];
  struct {
    __u64 mask;
    __u64 value;
  } common[FT_KEY_WORDS];
  struct ft_terms terms;
};

// A Bloom filter of the bits that most subtables match on. Each 16-bit cell has the bits of the
// subtables that have an entry with that hash.
struct ft_prefilter {
  __u32 first_cell;
  __u32 cells;
  struct ft_terms terms;
  // For each byte of a cell: the first subtable that it does not rule out, from the first that is
  // in the prefilter on. So a search jumps there, where a loop would be mispredicted.
  __u8 first_candidate[2][256];
};

// The first match wins.
struct ft_packed_table {
  __u32 count;
  __u32 prefilter;                                  // Its address, or zero.
  struct ft_subtable subtables[FT_MOST_SUBTABLES];  // Only `count` exist.
};

// ---- Records and counters ----------------------------------------------------------------------

// An entry's counts. The next daemon reads these, so a change takes new versions of its journals.
struct ft_totals {
  __u64 packets;
  __u64 bytes;
  union {  // Where it has further counts, if anywhere. Both halves change at once.
    __u64 more;
    struct {
      __u32 map_id;
      __u32 word : 31;    // In that map: a packed counter, perhaps frozen,
      __u32 per_cpu : 1;  // or 64 bits of packets and of bytes in each of its elements.
    };
  };
};

// The part of an entry that never moves, and that few packets touch.
//
// A whole table's entries exist from one generation until another, so that one store to a port can
// bring any number of changes into force. While that matters the slot is frozen, and its owner is
// the newest of a list of the key's versions.
struct ft_record {
  struct ft_totals totals;
  union {
    __u64 arrival;  // Of a flow that learns: its last packet's place in ft_upcalls' order.
    struct {
      __u32 born;
      __u32 died;
    };
  };
  __u32 value;
  __u32 older;
  __u32 slot;    // These two are the daemon's.
  __u32 parked;  // The packed counter, once the entry is going.
};

enum { FT_MOST_VERSIONS = 64 };  // That a program goes through.

// Busy entries count for each processor apart, without atomic operations.
enum { FT_CPU_COUNTERS = 4096 };

struct ft_cpu_counter {
  __u64 packets;
  __u64 bytes;
  __u64 arrival;
  __u64 unused;
};

struct ft_cpu_counters {
  struct ft_cpu_counter counters[FT_CPU_COUNTERS];
};

// ---- What the tables hold ----------------------------------------------------------------------

// The value of a flow or an outcome is its first step, with these. Flows that differ only in the
// addresses or ports that they set can share steps: for each bit at FT_DATA_SHIFT, the slot has a
// word of action data that one of the step's first patches is to set.
enum { FT_DATA_SHIFT = 25, FT_STEP_INDEX = (1 << FT_DATA_SHIFT) - 1 };
enum { FT_HAS_DATA = ((1 << FT_DATA_WORDS) - 1) << FT_DATA_SHIFT };
static const __u32 FT_LEARNS = 1U << 31;

// A whole table is searched twice. The first search finds the packet's rule, whose value is its
// class of actions. The second finds the outcome of that class for such a packet. Both keys have
// the port's number in place of its id, and the second has this in place of `tun_id`.
enum { FT_WHOLE_TABLES = 16, FT_TTL_EXPIRES = 1 << 30 };

struct ft_whole_table {
  __u32 rules;
  __u32 outcomes;
};

static inline __attribute__((always_inline)) __u32 ft_class_word(__u32 action_class, int expires) {
  return action_class | (expires ? FT_TTL_EXPIRES : 0);
}

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_BPF_TABLE_LAYOUT_H_
