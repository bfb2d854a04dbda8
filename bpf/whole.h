// The search of a port's whole table, for a packet that no flow matches.

#ifndef FLOWTIER_BPF_WHOLE_H_
#define FLOWTIER_BPF_WHOLE_H_

#include <linux/if_ether.h>

#include "bpf/address_index.h"
#include "bpf/lookup.h"
#include "bpf/whole_lines.h"

// A search gives an entry's value in the high half, and its line in the low. Or one of these.
enum { FT_WHOLE_NONE, FT_WHOLE_LOST };

struct ft_whole_hit {
  __u32 table;
  struct ft_index_slot slot;  // The rule's in the address index, or else
  __u32 rule;                 // its line. Both are zero if no rule matched.
  __u32 outcome;
};

// As rules see it, with the port's number in place of its id.
static __always_inline __u64 ft_whole_first_word(const struct ft_key* key, union ft_whole whole) {
  const __u64 port = FT_JOIN(__u64, __u32, FT_JOIN(__u32, __u16, 0xffff, 0), 0);
  const __u64 number = FT_JOIN(__u64, __u32, FT_JOIN(__u32, __u16, whole.port_number, 0), 0);
  return (key->words[0] & ~port) | number;
}

static __always_inline __u64 ft_whole_word(const struct ft_key* key, __u64 index, __u32 class) {
  barrier_var(index);
  return index < FT_WHOLE_CLASS_WORD ? key->words[index] : class;
}

static __always_inline bool ft_words_equal(const __u64* a, const __u64* b, int count) {
#pragma unroll
  for (int i = 0; i < count; i++) {
    if (a[i] != b[i]) return false;
  }
  return true;
}

static __always_inline bool ft_whole_exists(const struct ft_whole_entry* entry,
                                            union ft_whole whole) {
  return entry->born <= whole.generation && whole.generation < READ_ONCE(entry->died);
}

// A chain that is too long to follow might hold the packet's rule, so the search is lost.
__noinline __u64 ft_whole_probe(const struct ft_key* key, __u64 word, __u64 subtable_id,
                                __u32 class) {
  const union ft_whole whole = {word};
  const struct ft_whole_table* table = ft_whole_table_at(whole.table);
  const struct ft_whole_subtable* subtable =
      &table->subtables[subtable_id % (2 * FT_WHOLE_SUBTABLES)];
  if (!key) return FT_WHOLE_LOST;

  __u64 masked[FT_WHOLE_WORDS] = {ft_whole_first_word(key, whole) & subtable->mask[0]};
#pragma unroll
  for (int i = 1; i < FT_WHOLE_WORDS; i++) {
    masked[i] = ft_whole_word(key, subtable->words[i], class) & subtable->mask[i];
  }

  const __u32 bucket = ft_bucket(ft_whole_hash(config.seeds, masked, subtable_id), table->buckets);
  const union ft_whole_line* heads =
      ft_whole_line(whole.table, FT_PREFILTER_LINES + bucket / FT_LINE_BUCKETS);
  if (!heads) return FT_WHOLE_LOST;
  __u32 line = READ_ONCE(heads->buckets[bucket % FT_LINE_BUCKETS]);
  // The bucket and its entries then come from memory together, rather than one after the other.
  for (int i = 0; subtable_id < FT_WHOLE_OUTCOMES && i < 3; i++) {
    ft_prefetch(ft_whole_line(whole.table, ft_whole_home(bucket, table->buckets) + i));
  }
#pragma nounroll
  for (int depth = 0; line && depth < FT_WHOLE_CHAIN; depth++) {
    const struct ft_whole_entry* entry = ft_whole_line(whole.table, line);
    if (!entry) break;
    if (entry->subtable == subtable_id && ft_words_equal(entry->key, masked, FT_WHOLE_WORDS) &&
        ft_whole_exists(entry, whole)) {
      return (__u64)entry->value << 32 | line;
    }
    line = READ_ONCE(entry->next);
  }
  return line ? FT_WHOLE_LOST : FT_WHOLE_NONE;
}

// Tries those subtables of a list that are among the `candidates`.
static __always_inline __u64 ft_whole_search(const struct ft_key* key, __u64 word, __u64 subtable,
                                             __u64 candidates, __u32 class) {
  const struct ft_whole_table* table = ft_whole_table_at(((union ft_whole){word}).table);
#pragma nounroll
  for (int i = 0; i < FT_WHOLE_SUBTABLES; i++) {
    barrier_var(subtable);
    subtable = READ_ONCE(table->next[subtable % (2 * FT_WHOLE_SUBTABLES)]);
    if (!subtable) break;
    if (!(candidates >> subtable % FT_WHOLE_SUBTABLES & 1)) continue;
    const __u64 found = ft_whole_probe(key, word, subtable, class);
    if (found != FT_WHOLE_NONE) return found;
  }
  return FT_WHOLE_NONE;
}

// Only those of the `candidates` that the prefilter lets through are tried.
static __always_inline __u64 ft_whole_rule(const struct ft_key* key, __u64 word, __u64 candidates) {
  const union ft_whole whole = {word};
  const struct ft_whole_table* table = ft_whole_table_at(whole.table);
  const __u64 unfiltered = READ_ONCE(table->unfiltered);
  if (candidates & ~unfiltered) {
    __u64 at = table->prefilter_at;
    barrier_var(at);
    if (at >= sizeof(*key) / sizeof(__u16)) return FT_WHOLE_LOST;
    const __u16 bits = ((const __u16*)key)[at];
    const union ft_whole_line* prefilter = ft_whole_line(whole.table, bits / FT_LINE_PREFILTER);
    if (!prefilter) return FT_WHOLE_LOST;
    candidates &= unfiltered | prefilter->prefilter[bits % FT_LINE_PREFILTER];
  }
  return ft_whole_search(key, word, FT_WHOLE_RULES, candidates, 0);
}

// Returns the packet's first step, or zero. The hit comes with the table, and any slot.
__noinline int ft_whole_find(const struct ft_key* key, __u64 word, struct ft_whole_hit* hit) {
  if (!key || !hit) return 0;
  const struct ft_address_index* address_index = &ft_whole_table_at(hit->table)->address_index;
  const __u64 candidates = hit->slot.place ? READ_ONCE(address_index->higher_subtables) : -1;
  const __u64 rule = candidates ? ft_whole_rule(key, word, candidates) : FT_WHOLE_NONE;
  if (rule == FT_WHOLE_LOST) return 0;
  if (rule != FT_WHOLE_NONE) hit->slot.place = 0;

  const __u32 class = hit->slot.place ? address_index->action_class : rule >> 32;
  const __u32 expiry = key->ip_ttl <= 1 ? FT_WHOLE_TTL_EXPIRES : 0;
  const __u64 outcome = ft_whole_search(key, word, FT_WHOLE_OUTCOMES, -1, class | expiry);
  hit->rule = rule;
  hit->outcome = outcome;
  return outcome >> 32;
}

// For a packet that has a slot. Returns its first step if that takes neither search, or else zero.
static __always_inline __u32 ft_whole_shortcut(const struct ft_key* key, const struct ft_port* port,
                                               union ft_whole whole, struct ft_whole_hit* hit) {
  const union ft_shortcut shortcut = {READ_ONCE(port->shortcut.word)};
  if (key->eth_type != bpf_htons(ETH_P_IP) || key->vlan_tci[0]) return 0;
  if (!shortcut.line || shortcut.table != whole.table) return 0;
  if (READ_ONCE(ft_whole_table_at(whole.table)->address_index.higher_subtables)) return 0;
  const struct ft_whole_entry* outcome = ft_whole_line(whole.table, shortcut.line);
  if (!outcome || !ft_whole_exists(outcome, whole)) return 0;
  hit->outcome = shortcut.line;
  return outcome->value;
}

// Zero if the port has no whole table, or that has no steps for the packet. For `copy`, see
// ft_lookup.
static __always_inline __u32 ft_whole_lookup(const struct ft_key* key, bool copy,
                                             const struct ft_port* port, struct ft_whole_hit* hit) {
  const union ft_whole whole = {READ_ONCE(port->whole.word)};
  *hit = (struct ft_whole_hit){whole.table};
  if (!whole.word) return 0;
  hit->slot = ft_index_find(whole.table, key, ft_whole_first_word(key, whole));
  const __u32 first = hit->slot.place ? ft_whole_shortcut(key, port, whole, hit) : 0;
  if (first) return first;
  return ft_whole_find(ft_in_memory(key, copy), whole.word, hit);
}

// The outcome comes last, so the daemon need not read any rule's counts until an outcome's change.
static __always_inline void ft_whole_credit(const struct ft_whole_hit* hit, __u64 packets,
                                            __u64 bytes) {
  struct ft_whole_entry* outcome = ft_whole_line(hit->table, hit->outcome);
  if (hit->slot.place)
    ft_index_credit(hit->table, hit->slot, packets, bytes);
  else if (hit->rule)
    ft_whole_add(ft_whole_line(hit->table, hit->rule), packets, bytes);
  ft_whole_add(outcome, packets, bytes);
}

#endif  // FLOWTIER_BPF_WHOLE_H_
