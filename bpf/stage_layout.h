// How the daemon lays out the stages after the first for the BPF programs. Valid as both C and C++.

#ifndef FLOWTIER_BPF_STAGE_LAYOUT_H_
#define FLOWTIER_BPF_STAGE_LAYOUT_H_

#include "bpf/layout.h"
#include "bpf/shared/stage.h"

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

enum {
  FT_MAX_STAGE_MASKS = 4096,  // Of all stages together, which share equal ones.
  FT_OUTCOME_BITS = 12,
  FT_MAX_STAGE_INDEX = (1 << (31 - FT_OUTCOME_BITS)) - 1,
  FT_STEP_CANDIDATES = 7,
};

// The connection table's map has a fixed number of elements, each of as many rows as that takes. The
// kernel inlines no lookup in an inner map whose number of elements may vary, and libbpf 1.1 cannot
// set that number when the programs are loaded.
enum { FT_TABLE_ELEMENTS = 64, FT_RECIPROCAL_SHIFT = 48 };

struct ft_table_elements {
  __u64 rows;        // In each.
  __u64 reciprocal;  // Of that, rounded up.
};

FT_INLINE struct ft_table_elements ft_elements_of(const struct ft_table_shape* shape) {
  const __u64 rows = (ft_table_rows(shape) + FT_TABLE_ELEMENTS - 1) / FT_TABLE_ELEMENTS;
  const struct ft_table_elements elements = {rows, (1ULL << FT_RECIPROCAL_SHIFT) / rows + 1};
  return elements;
}

// Its flows are in the same table as the ports'. Like a port, it has masks of its own.
struct ft_stage {
  __u64 mask_order;
  __u32 likely_step;
  __u32 candidates;  // A select group's first ft_candidates.
  __u16 masks[FT_MAX_MASKS + 1];
  struct ft_operation operation;
};

// Some of a select group's live buckets, in the array of steps.
struct ft_candidates {
  __u32 next;
  __u16 count;
  __u8 target;  // FT_TARGET_CANDIDATES.
  __u8 unused[9];
  struct ft_candidate candidates[FT_STEP_CANDIDATES];
};

// What a later stage's key has in place of the port and the Ethernet type, which the stage implies.
// That keeps most such keys narrow. No port's id has the first bit.
FT_INLINE __be32 ft_stage_word(__u32 index, __u32 outcome) {
  return FT_SWAP32(1U << 31 | index << FT_OUTCOME_BITS | outcome);
}

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_BPF_STAGE_LAYOUT_H_
