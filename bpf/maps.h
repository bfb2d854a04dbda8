// The maps, and the counters that every program keeps. The daemon sizes some before loading.

#ifndef FLOWTIER_BPF_MAPS_H_
#define FLOWTIER_BPF_MAPS_H_

#include <stdbool.h>
#include <linux/bpf.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "bpf/layout.h"
#include "bpf/stage_layout.h"
#include "bpf/table/layout.h"

// For a word that userspace may store to at any time.
#define READ_ONCE(x) (*(const volatile typeof(x)*)&(x))

// The `whole` that is in memory as two halves, one after the other.
#define FT_JOIN(whole, half, first, second) \
  ((union {                                 \
    half halves[2];                         \
    whole joined;                           \
  }){.halves = {first, second}})            \
      .joined

// An array that the daemon maps into its own memory.
#define MAPPED_ARRAY(name, element, entries) \
  struct {                                   \
    __uint(type, BPF_MAP_TYPE_ARRAY);        \
    __uint(map_flags, BPF_F_MMAPABLE);       \
    __uint(max_entries, entries);            \
    __type(key, __u32);                      \
    __type(value, element);                  \
  } name SEC(".maps")

// These have a fixed size, so they can be variables, which take fewer instructions to index.
union ft_device devices[FT_DEVICE_SLOTS];
struct ft_port ports[FT_MAX_PORTS];
struct ft_whole_table whole_tables[FT_WHOLE_TABLES];
struct ft_capture captures[FT_CAPTURES];
struct ft_fixed_part fixed_part;
volatile __u32 udp_tunnels_in_use;
__u32 withdrawals;  // Of flows that lead to a stage or belong to one.
struct ft_upcalls upcalls;

MAPPED_ARRAY(cpu_counters, struct ft_cpu_counters, 1);
MAPPED_ARRAY(steps, struct ft_step, 1);
MAPPED_ARRAY(stages, struct ft_stage, 1);
MAPPED_ARRAY(meters, struct ft_meter, FT_MAX_METERS);
MAPPED_ARRAY(punt_queues, struct ft_punt_queue, 1);

// The parts have one size, since the kernel inlines no lookup in an array whose size may vary.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, FT_PARTS);
  __type(key, __u32);
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(map_flags, BPF_F_MMAPABLE);
        __uint(max_entries, 1);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(struct ft_part));
      });
} arena SEC(".maps");

// The connection table is put here once a rule needs it, and may be an earlier daemon's. The
// daemon gives the inner map its real shape.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, 1);
  __type(key, __u32);
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(map_flags, BPF_F_MMAPABLE);
        __uint(max_entries, 1);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(union ft_row));
      });
} connections SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct ft_context);
} contexts SEC(".maps");

// The keys of packets whose connections deserve flows in a NIC.
struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 19);
} heavy_packets SEC(".maps");

// Each capture brings its own ring.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, FT_CAPTURES);
  __type(key, __u32);
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_RINGBUF);
        __uint(max_entries, 1 << 16);
      });
} capture_rings SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, 4 * FT_MAX_PORTS);
  __type(key, struct ft_tunnel_match);
  __type(value, struct ft_tunnel_port);
} tunnels SEC(".maps");

// By port id: the devices that take XDP frames.
struct {
  __uint(type, BPF_MAP_TYPE_DEVMAP);
  __uint(max_entries, FT_MAX_PORTS);
  __type(key, __u32);
  __type(value, __u32);
} egress SEC(".maps");

// The workers' sockets. The kernel removes each when it closes, however the daemon ends.
struct {
  __uint(type, BPF_MAP_TYPE_XSKMAP);
  __uint(max_entries, FT_MAX_SOCKETS);
  __type(key, __u32);
  __type(value, __u32);
} sockets SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct ft_counters);
} counters SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct ft_metered_sends);
} metered_sends SEC(".maps");

// Makes the verifier forget a number's range, so that it follows one path onwards from a loop's
// turn and not one for each combination of the turns so far.
volatile __u32 ft_opaque_zero;

const volatile struct ft_config config;
const volatile struct ft_table_shape table_shape;
const volatile struct ft_table_elements table_elements;

static __always_inline void* ft_element(void* map, __u32 index) {
  return bpf_map_lookup_elem(map, &index);
}

static __always_inline void ft_prefetch(const __u32* line) {
  if (line) READ_ONCE(*line);
}

// No program runs within another, so one for each processor will do. It is never null.
static __always_inline struct ft_context* ft_own_context(void) { return ft_element(&contexts, 0); }

FT_INLINE union ft_row* ft_row_at(const struct ft_context* context, __u32 row) {
  void* table = ft_element(&connections, 0);
  __u64 offset = row;
  __u64 element = 0;
  if (table_elements.count > 1) {
    element = row * table_elements.reciprocal >> FT_RECIPROCAL_SHIFT;
    offset -= element * table_elements.rows;
  }
  union ft_row* rows = table ? ft_element(table, element) : 0;
  barrier_var(offset);
  return rows && offset < table_elements.rows ? rows + offset : 0;
}

FT_INLINE const volatile struct ft_table_shape* ft_shape(const struct ft_context* context) {
  return &table_shape;
}

static __always_inline const struct ft_port* ft_port_at(__u64 id) {
  barrier_var(id);  // Or the compiler drops the modulo where it, unlike the verifier, knows better.
  return &ports[id % FT_MAX_PORTS];
}

static __always_inline bool ft_daemon_runs(void) { return ft_element(&sockets, 0); }

static __always_inline void ft_count(enum ft_counter counter, __u32 packets) {
  struct ft_counters* mine = ft_element(&counters, 0);
  if (mine && counter < FT_COUNTERS) mine->values[counter] += packets;
}

#endif  // FLOWTIER_BPF_MAPS_H_
