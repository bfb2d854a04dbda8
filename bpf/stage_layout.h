// How the daemon lays out the stages after the first for the BPF programs. Valid as both C and C++.

#ifndef FLOWTIER_BPF_STAGE_LAYOUT_H_
#define FLOWTIER_BPF_STAGE_LAYOUT_H_

#include "bpf/layout.h"
#include "bpf/shared/stage.h"

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

enum { FT_OUTCOME_BITS = 12, FT_STEP_CANDIDATES = 7 };

// The connection table's map has as few elements as the verifier allows, each of many rows. With
// only one, finding a row need not wait for a lookup.
enum { FT_MOST_ELEMENT_ROWS = 1 << 20, FT_RECIPROCAL_SHIFT = 56 };

struct ft_table_elements {
  __u64 count;
  __u64 rows;        // In each.
  __u64 reciprocal;  // Of that, rounded up.
};

FT_INLINE struct ft_table_elements ft_elements_of(const struct ft_table_shape* shape) {
  const __u64 count = (ft_table_rows(shape) + FT_MOST_ELEMENT_ROWS - 1) / FT_MOST_ELEMENT_ROWS;
  const __u64 rows = (ft_table_rows(shape) + count - 1) / count;
  const struct ft_table_elements elements = {count, rows, (1ULL << FT_RECIPROCAL_SHIFT) / rows + 1};
  return elements;
}

// What stage_shortcut.h can do with a stage, going by what most of its packets do next. The first
// two are for a plain lookup, and FT_REPEATS is for any from which exact_cache.h can go on.
enum ft_shortcut { FT_DECIDES = 1, FT_LEADS_TO_COMMIT = 2, FT_PLAIN_COMMIT = 4, FT_REPEATS = 8 };

// Whether a short cut at XDP can end with this step.
FT_INLINE bool ft_only_sends(const struct ft_step* step) {
  return step && step->target == FT_TARGET_PORT &&
         (step->flags & (FT_RUN_AT_XDP | FT_CHECKS_LENGTH)) == FT_RUN_AT_XDP &&
         !(step->edits & FT_EDIT_VLAN);
}

// Its flows' keys have the outcome in place of the port and the Ethernet type, which the stage
// implies. That saves most of them a word.
struct ft_stage {
  __u32 flows;       // The address of its ft_packed_table.
  __u32 candidates;  // A select group's first ft_candidates.
  __u8 shortcuts;    // Of ft_shortcut.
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

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_BPF_STAGE_LAYOUT_H_
