// For the benchmark's BPF programs: a map whose keys are indices.

#ifndef FLOWTIER_TOOLS_BENCH_RIG_BPF_MAP_H_
#define FLOWTIER_TOOLS_BENCH_RIG_BPF_MAP_H_

#define MAP(name, kind, element, entries, flags) \
  struct {                                       \
    __uint(type, kind);                          \
    __uint(map_flags, flags);                    \
    __uint(max_entries, entries);                \
    __type(key, __u32);                          \
    __type(value, element);                      \
  } name SEC(".maps")

#endif  // FLOWTIER_TOOLS_BENCH_RIG_BPF_MAP_H_
