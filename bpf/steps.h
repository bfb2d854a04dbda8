// Walks a flow's steps. A flood has one for each port, which is more turns of a loop than the
// verifier would follow one by one.

#ifndef FLOWTIER_BPF_STEPS_H_
#define FLOWTIER_BPF_STEPS_H_

#include "bpf/maps.h"

// Declares `walk`, which calls `bool visit(const struct ft_step*, State*)` for each step from
// `state->index` on, until that is false. The index is zero if it has visited them all.
#define FT_STEP_WALK(walk, State, visit)                             \
  static long walk##_turn(__u32 turn, State* state) {                \
    const struct ft_step* step = ft_element(&steps, state->index);   \
    if (!step || !visit(step, state)) return 1;                      \
    state->index = step->next;                                       \
    return state->index ? 0 : 1;                                     \
  }                                                                  \
  static __always_inline void walk(State* state) {                   \
    if (state->index) bpf_loop(FT_MAX_STEPS, walk##_turn, state, 0); \
  }

// The state of a walk that takes one number along.
struct ft_walk {
  __u32 index;
  __u32 number;
};

#endif  // FLOWTIER_BPF_STEPS_H_
