// The search of a packed table. offload/bpf/table/bucket_array.cc is the writer's side.
//
// Nothing else can be done for a packet until its entry is known, so what counts here is the
// longest chain of instructions that wait for each other.

#ifndef FLOWTIER_BPF_TABLE_SEARCH_H_
#define FLOWTIER_BPF_TABLE_SEARCH_H_

#include "bpf/table/arena.h"

// As the counter of a hit with no value: there may be a match, but this search cannot tell.
enum { FT_UNDECIDED = 1 };

// One of the context's keys, with as much of what follows it as any offset could reach.
struct ft_key_bytes {
  __u8 bytes[256 + sizeof(__u64)];
};

// For each `i` from one up to `count`, in straight code. The count is usually one.
#define FT_FOR_THE_REST(i, count, most) \
  _Pragma("unroll") for (int i = 1; i < (most) && __builtin_expect(i < READ_ONCE(count), 0); i++)

static __always_inline bool ft_has_common_word(const struct ft_key_bytes* key,
                                               const struct ft_subtable* subtable, int i) {
  const __u64 word = *(const __u64*)(key->bytes + subtable->common_offsets[i]);
  return (word & subtable->common[i].mask) == subtable->common[i].value;
}

static __always_inline __u32 ft_term(const struct ft_key_bytes* key, const struct ft_terms* terms,
                                     int i) {
  return *(const __u32*)(key->bytes + READ_ONCE(terms->offsets[i])) & terms->masks[i];
}

static __always_inline __u64 ft_hash_terms(const struct ft_key_bytes* key,
                                           const struct ft_terms* terms) {
  __u64 hash = ft_hash_term(config.seed, ft_term(key, terms, 0));
  FT_FOR_THE_REST(i, terms->count, FT_KEY_TERMS) hash = ft_hash_term(hash, ft_term(key, terms, i));
  return ft_end_hash(hash);
}

// Compares all of a bucket's tags at once, since a branch for each would be mispredicted. Gives the
// top bit of each byte that has the tag, and perhaps of some above those.
static __always_inline __u64 ft_match_tags(__u64 control, __u64 hash) {
  const __u64 ones = 0x0001010101010101;
  const __u64 zero_if_equal = control ^ ft_tag(hash) * ones;
  return (zero_if_equal - ones) & (~zero_if_equal & ones << 7);
}

// The offset of the first slot among the matches. Multiplying by its bit brings that to the top.
static __always_inline __u64 ft_first_match(const struct ft_subtable* subtable, __u64 matches) {
  return (matches & -matches) * subtable->slot_offsets >> 56;
}

// For a slot that has the key's tag, and perhaps another key. With `versions`, a frozen slot's hit
// has FT_FROZEN, and no value yet.
static __always_inline struct ft_hit ft_read_slot(const struct ft_key_bytes* key,
                                                  const struct ft_subtable* subtable,
                                                  const __u32* slot, __u32 address, bool versions) {
  const struct ft_terms* terms = &subtable->terms;
  const struct ft_hit other_key = {FT_UNDECIDED};
  if (slot[1] != ft_term(key, terms, 0)) return other_key;
  FT_FOR_THE_REST(i, terms->count, FT_KEY_TERMS) {
    if (slot[1 + i] != ft_term(key, terms, i)) return other_key;
  }
  if (versions && READ_ONCE(slot[0]) & FT_FROZEN) return (struct ft_hit){address | FT_FROZEN};
  return (struct ft_hit){address, subtable->value ?: READ_ONCE(slot[1 + READ_ONCE(terms->count)])};
}

// Nearly every key is settled by the first tag that matches in its own bucket, or by there being
// none. For the others it gives FT_UNDECIDED.
static __always_inline struct ft_hit ft_probe(const struct ft_key_bytes* key,
                                              const struct ft_subtable* subtable, bool versions) {
  const struct ft_hit none = {};
  if (!ft_has_common_word(key, subtable, 0)) return none;
  FT_FOR_THE_REST(i, subtable->common_count, FT_KEY_WORDS) {
    if (!ft_has_common_word(key, subtable, i)) return none;
  }
  if (!subtable->words) {
    const __u32 value = READ_ONCE(subtable->hit.value);
    return value ? (struct ft_hit){subtable->hit.counter, value} : none;
  }
  const __u64 hash = ft_hash_terms(key, &subtable->terms);
  const __u32 address =
      subtable->first_bucket + ft_own_bucket(hash, subtable->words, subtable->bucket_mask);
  const void* bucket = ft_arena_at(address);
  if (!bucket) return none;
  const __u64 control = READ_ONCE(*(const __u64*)bucket);
  const __u64 matches = ft_match_tags(control, hash);
  if (__builtin_expect(!matches, 0)) {
    return control >> FT_OVERFLOW_SHIFT ? (struct ft_hit){FT_UNDECIDED} : none;
  }
  const __u64 offset = ft_first_match(subtable, matches);
  return ft_read_slot(key, subtable, bucket + offset, address + offset / sizeof(__u32), versions);
}

// These are global functions, as are the others that loop, so that the verifier checks each once
// rather than once for each path that leads to it.
__noinline __u64 ft_probe_subtable(const struct ft_key_bytes* key,
                                   const struct ft_subtable* subtable, __u32 generation) {
  return key && subtable ? ft_pack(ft_probe(key, subtable, generation)) : 0;
}

__noinline __u64 ft_probe_slot(const struct ft_key_bytes* key, const struct ft_subtable* subtable,
                               __u32 address, __u32 generation) {
  const __u32* slot = ft_arena_at(address);
  if (!key || !subtable || !slot) return FT_UNDECIDED;
  return ft_pack(ft_read_slot(key, subtable, slot, address, generation));
}

// Tries each slot that has the tag, in the key's own bucket and as far as entries have gone on.
__noinline __u64 ft_probe_all(const struct ft_key_bytes* key, const struct ft_subtable* subtable,
                              __u32 generation) {
  if (!key || !subtable) return 0;
  const __u64 hash = ft_hash_terms(key, &subtable->terms);
  __u32 bucket = ft_own_bucket(hash, subtable->words, subtable->bucket_mask);
#pragma nounroll
  for (int probes = 1; probes <= FT_MOST_PROBES; probes++) {
    const __u32 address = subtable->first_bucket + bucket;
    const __u64* at = ft_arena_at(address);
    if (!at) break;
    const __u64 control = READ_ONCE(*at);
    __u64 matches = ft_match_tags(control, hash);
#pragma nounroll
    for (int i = 0; matches && i < FT_MOST_SLOTS; i++, matches &= matches - 1) {
      const __u32 slot = address + ft_first_match(subtable, matches) / sizeof(__u32);
      const __u64 hit = ft_probe_slot(key, subtable, slot, generation);
      if (hit != FT_UNDECIDED) return hit;
    }
    if (!(control >> FT_OVERFLOW_SHIFT)) break;
    bucket = ft_next_bucket(bucket, probes, subtable->words, subtable->bucket_mask);
  }
  return 0;
}

// The hit for a frozen slot: that of its version in this generation.
__noinline __u64 ft_choose_version(__u32 slot, __u32 generation) {
  const __u32 found = ft_find_record(slot, generation);
  const struct ft_record* record = ft_record_at(found);
  return record ? ft_pack((struct ft_hit){slot, record->value}) : found ? FT_UNDECIDED : 0;
}

// Gives the key's cell, and above that the first subtable to probe.
__noinline int ft_read_prefilter(const struct ft_key_bytes* key, __u32 address) {
  const struct ft_prefilter* prefilter = ft_arena_at(address);
  if (!key || !prefilter) return 0;
  const __u32 index = ft_bucket(ft_hash_terms(key, &prefilter->terms) >> 32, prefilter->cells);
  const __u16* cells = ft_arena_at(prefilter->first_cell + index / 2);
  const __u16 cell = cells ? cells[ft_below(index, 2)] : 0;
  const int low = prefilter->first_candidate[0][ft_below(cell, 256)];
  int excess = low - prefilter->first_candidate[1][cell >> 8];
  int ones_if_negative = excess >> 31;
  barrier_var(ones_if_negative);
  return (low - (excess & ~ones_if_negative)) << 16 | cell;
}

static __always_inline const struct ft_subtable* ft_subtable_at(const struct ft_packed_table* table,
                                                                __u32 index) {
  return &table->subtables[ft_below(index, FT_MOST_SUBTABLES)];
}

// The prefilter is read only when the search comes to a subtable that is in it. `cell` is negative
// until then.
__noinline __u64 ft_search_from(const struct ft_key_bytes* key, const struct ft_packed_table* table,
                                __u32 index, int cell, __u32 generation) {
  if (!table) return 0;
#pragma nounroll
  for (int turn = 0; turn <= FT_MOST_SUBTABLES && index < table->count; turn++) {
    const struct ft_subtable* subtable = ft_subtable_at(table, index);
    const __u32 unknown = ft_opaque_zero;
    const bool jumps = subtable->prefilter_bit && cell < 0;
    if (jumps) cell = ft_read_prefilter(key, table->prefilter);
    index = (jumps ? cell >> 16 : index + 1) ^ unknown;
    cell ^= unknown;
    if (jumps) continue;
    if (subtable->prefilter_bit & ~cell) continue;
    __u64 hit = ft_probe_subtable(key, subtable, generation);
    if (hit == FT_UNDECIDED) hit = ft_probe_all(key, subtable, generation);
    if (hit & FT_FROZEN) hit = ft_choose_version(hit & ~FT_FROZEN, generation);
    if (hit) return hit;
  }
  return 0;
}

// `key` is in the context, and `address` is the table's. The first probe takes no call.
static __always_inline struct ft_hit ft_search(const struct ft_key* key, __u32 address,
                                               __u32 generation) {
  const struct ft_key_bytes* bytes = (const void*)key;
  const struct ft_packed_table* table = address ? ft_arena_at(address) : 0;
  if (!table) return (struct ft_hit){};
  const struct ft_subtable* subtable = table->subtables;
  __u32 index = 0;
  int cell = -1;
  if (__builtin_expect(subtable->prefilter_bit, 0)) {
    cell = ft_read_prefilter(bytes, table->prefilter);
    if ((index = cell >> 16) >= table->count) return (struct ft_hit){};
    subtable = ft_subtable_at(table, index);
  }
  const struct ft_hit hit = ft_probe(bytes, subtable, generation);
  if (__builtin_expect(hit.value != 0, 1)) return hit;
  if (!hit.counter && ++index == table->count) return hit;
  return ft_unpack(ft_search_from(bytes, table, index, cell, generation));
}

#endif  // FLOWTIER_BPF_TABLE_SEARCH_H_
