// Reaching a whole table's header and lines.

#ifndef FLOWTIER_BPF_WHOLE_LINES_H_
#define FLOWTIER_BPF_WHOLE_LINES_H_

#include "bpf/maps.h"

static __always_inline const struct ft_whole_table* ft_whole_table_at(__u64 index) {
  barrier_var(index);
  return &whole_tables[index % FT_WHOLE_TABLES];
}

static __always_inline void* ft_whole_part(__u32 table, __u32 line) {
  return ft_element(&whole_parts, table * FT_WHOLE_PARTS + line / FT_PART_LINES);
}

static __always_inline void* ft_whole_line(__u32 table, __u32 line) {
  void* part = ft_whole_part(table, line);
  return part ? ft_element(part, line % FT_PART_LINES) : 0;
}

// BPF has no instruction for this, but nothing waits for a load whose result is not used.
static __always_inline void ft_whole_add(struct ft_whole_entry* entry, __u64 packets, __u64 bytes) {
  if (!entry) return;
  __sync_fetch_and_add(&entry->bytes, bytes);
  __sync_fetch_and_add(&entry->packets, packets);
}

#endif  // FLOWTIER_BPF_WHOLE_LINES_H_
