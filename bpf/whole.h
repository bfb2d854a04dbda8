// The search of a port's whole table, for a packet that no flow matches.

#ifndef FLOWTIER_BPF_WHOLE_H_
#define FLOWTIER_BPF_WHOLE_H_

#include "bpf/lookup.h"

// A search gives an entry's value in the high half, and its line in the low. Or one of these.
enum { FT_WHOLE_NONE, FT_WHOLE_LOST };

struct ft_whole_hit {
  __u32 table;
  __u32 rule;  // Lines. Zero if no rule matched.
  __u32 outcome;
};

static __always_inline const struct ft_whole_table* ft_whole_table_at(__u64 index) {
  barrier_var(index);
  return &whole_tables[index % FT_WHOLE_TABLES];
}

static __always_inline void* ft_whole_line(__u32 table, __u32 line) {
  void* part = ft_element(&whole_parts, table * FT_WHOLE_PARTS + line / FT_PART_LINES);
  return part ? ft_element(part, line % FT_PART_LINES) : 0;
}

static __always_inline __u64 ft_whole_word(const struct ft_key* key, __u64 index, __u32 class) {
  barrier_var(index);
  return index < FT_WHOLE_CLASS_WORD ? key->words[index] : class;
}

// BPF has no instruction for this, but nothing waits for a load whose result is not used.
static __always_inline void ft_whole_prefetch(__u32 table, __u32 line) {
  const struct ft_whole_entry* entry = ft_whole_line(table, line);
  if (entry) READ_ONCE(entry->next);
}

// A chain that is too long to follow might hold the packet's rule, so the search is lost.
__noinline __u64 ft_whole_probe(const struct ft_key* key, __u64 word, __u64 level_id, __u32 class) {
  const union ft_whole whole = {word};
  const struct ft_whole_table* table = ft_whole_table_at(whole.table);
  const struct ft_whole_level* level = &table->levels[level_id % (2 * FT_WHOLE_LEVELS)];
  if (!key) return FT_WHOLE_LOST;

  __u64 masked[FT_WHOLE_WORDS] = {key->words[0]};
  __builtin_memcpy(masked, &whole.port_number, sizeof(whole.port_number));
  masked[0] &= level->mask[0];
#pragma unroll
  for (int i = 1; i < FT_WHOLE_WORDS; i++) {
    masked[i] = ft_whole_word(key, level->words[i], class) & level->mask[i];
  }

  const __u32 bucket = ft_bucket(ft_whole_hash(config.seeds, masked, level_id), table->buckets);
  const union ft_whole_line* heads =
      ft_whole_line(whole.table, FT_SIEVE_LINES + bucket / FT_LINE_BUCKETS);
  if (!heads) return FT_WHOLE_LOST;
  __u32 line = READ_ONCE(heads->buckets[bucket % FT_LINE_BUCKETS]);
  // The bucket and its entries then come from memory together, rather than one after the other.
  for (int i = 0; level_id < FT_WHOLE_OUTCOMES && i < 3; i++) {
    ft_whole_prefetch(whole.table, ft_whole_home(bucket, table->buckets) + i);
  }
#pragma nounroll
  for (int depth = 0; line && depth < FT_WHOLE_CHAIN; depth++) {
    const struct ft_whole_entry* entry = ft_whole_line(whole.table, line);
    if (!entry) break;
    if (entry->level == level_id && ft_words_equal(entry->key, masked, FT_WHOLE_WORDS) &&
        entry->born <= whole.generation && whole.generation < READ_ONCE(entry->died)) {
      return (__u64)entry->value << 32 | line;
    }
    line = READ_ONCE(entry->next);
  }
  return line ? FT_WHOLE_LOST : FT_WHOLE_NONE;
}

// Tries those levels of a list that are among the `candidates`.
static __always_inline __u64 ft_whole_search(const struct ft_key* key, __u64 word, __u64 level,
                                             __u64 candidates, __u32 class) {
  const struct ft_whole_table* table = ft_whole_table_at(((union ft_whole){word}).table);
#pragma nounroll
  for (int i = 0; i < FT_WHOLE_LEVELS; i++) {
    barrier_var(level);
    level = READ_ONCE(table->next[level % (2 * FT_WHOLE_LEVELS)]);
    if (!level) break;
    if (!(candidates >> level % FT_WHOLE_LEVELS & 1)) continue;
    const __u64 found = ft_whole_probe(key, word, level, class);
    if (found != FT_WHOLE_NONE) return found;
  }
  return FT_WHOLE_NONE;
}

// Returns the packet's first step, or zero.
__noinline int ft_whole_find(const struct ft_key* key, __u64 word, struct ft_whole_hit* hit) {
  const union ft_whole whole = {word};
  const struct ft_whole_table* table = ft_whole_table_at(whole.table);
  __u64 at = table->sieve_at;
  barrier_var(at);
  if (!key || !hit || at >= sizeof(*key) / sizeof(__u16)) return 0;

  __u64 candidates = READ_ONCE(table->unsieved);
  if (~candidates) {
    const __u16 bits = ((const __u16*)key)[at];
    const union ft_whole_line* sieve = ft_whole_line(whole.table, bits / FT_LINE_SIEVE);
    if (!sieve) return 0;
    candidates |= sieve->sieve[bits % FT_LINE_SIEVE];
  }
  const __u64 rule = ft_whole_search(key, word, FT_WHOLE_RULES, candidates, 0);
  if (rule == FT_WHOLE_LOST) return 0;

  const __u32 class = rule >> 32 | (key->ip_ttl <= 1 ? FT_WHOLE_TTL_EXPIRES : 0);
  const __u64 outcome = ft_whole_search(key, word, FT_WHOLE_OUTCOMES, -1, class);
  *hit = (struct ft_whole_hit){whole.table, rule, outcome};
  return outcome >> 32;
}

// Zero if the port has no whole table, or that has no steps for the packet. For `copy`, see
// ft_lookup.
static __always_inline __u32 ft_whole_lookup(const struct ft_key* key, bool copy,
                                             const struct ft_port* port, struct ft_whole_hit* hit) {
  const __u64 whole = READ_ONCE(port->whole.word);
  *hit = (struct ft_whole_hit){};
  if (!whole) return 0;
  struct ft_key in_memory;
  if (copy) in_memory = *key;
  return ft_whole_find(copy ? &in_memory : key, whole, hit);
}

static __always_inline void ft_whole_add(__u32 table, __u32 line, __u64 packets, __u64 bytes) {
  struct ft_whole_entry* entry = ft_whole_line(table, line);
  if (!entry) return;
  __sync_fetch_and_add(&entry->bytes, bytes);
  __sync_fetch_and_add(&entry->packets, packets);
}

// The outcome comes last, so the daemon need not read any rule's counts until an outcome's change.
static __always_inline void ft_whole_credit(const struct ft_whole_hit* hit, __u64 packets,
                                            __u64 bytes) {
  if (hit->rule) ft_whole_add(hit->table, hit->rule, packets, bytes);
  ft_whole_add(hit->table, hit->outcome, packets, bytes);
}

#endif  // FLOWTIER_BPF_WHOLE_H_
