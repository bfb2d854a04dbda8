// What the closed loop's BPF programs share with C++.

#ifndef FLOWTIER_TOOLS_BENCH_LOOP_LAYOUT_H_
#define FLOWTIER_TOOLS_BENCH_LOOP_LAYOUT_H_

#include <linux/types.h>

// 10.128.0.0. Frames get this source address or one of those that follow it.
#define FT_LOOP_FIRST_SOURCE 0x0a800000U

// Slots of the device map.
enum ft_loop_exit {
  FT_LOOP_TO_SWITCH,
  FT_LOOP_TO_SINK,
  FT_LOOP_EXITS,
};

// The sink's state on one processor.
struct ft_loop_sink {
  __u64 laps;       // Frames sent round again. Also seeds the next address.
  __u64 collected;  // Frames taken out while the loop was open.
};

#endif  // FLOWTIER_TOOLS_BENCH_LOOP_LAYOUT_H_
