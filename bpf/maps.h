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
__u64 lost_samples;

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

// Offsets from the start of the frame, zero for a header that is absent.
struct ft_headers {
  __u32 l3;
  __u32 l4;
  __u32 payload;  // TCP's or UDP's, or where GRE's header starts.
  __u32 ip_end;   // As the IP header has it. The caller checks that the frame is so long.
  __u8 ipv6;
  __u8 proto;
  __u8 extended;       // It has IPv6 extension headers.
  __u8 source_routed;  // The IPv6 destination is not the final one.
  __u8 tags;           // In the frame or beside it.
};

// What a buffer at the tc hook amounts to: see segments.h.
struct ft_wire {
  __u32 packets;
  __u32 bytes;
  __u32 longest;  // Without the outer VLAN tag.
  __u32 in_port;
};

// What is known of a processor's packet, which the stack has no room for.
struct ft_packet {
  struct ft_context context;
  struct ft_headers headers;
  __u32 last_zone;  // These two are guesses for exact_cache.h.
  __u32 last_step;
  __u64 random;             // For sampling.
  struct ft_wire wire;      // These two are for the tc hook.
  struct ft_tunnel tunnel;  // The outer headers that it came in.
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct ft_packet);
} contexts SEC(".maps");

// The keys of packets whose connections deserve flows in a NIC.
struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 19);
} heavy_packets SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 21);
} sample_ring SEC(".maps");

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
  __type(value, struct ft_port_counters);
} port_counters SEC(".maps");

// Makes the verifier forget a number's range, so that it follows one path onwards from a loop's
// turn and not one for each combination of the turns so far.
volatile __u32 ft_opaque_zero;

// The daemon sets these before loading. Being weak keeps the compiler from taking them for zero.
__weak const struct ft_config config;
__weak const struct ft_table_shape table_shape;
__weak const struct ft_table_elements table_elements;

static __always_inline void* ft_element(void* map, __u32 index) {
  return bpf_map_lookup_elem(map, &index);
}

// For an array whose first element stays where it is. A function looks that up only once, however
// often it asks.
static __always_inline void* ft_first_element(void* map) {
  static const __u32 zero = 0;
  static void* (*const look_up)(void*, const __u32*)__attribute__((const)) =
      (void*)BPF_FUNC_map_lookup_elem;
  return look_up(map, &zero);
}

// Gives the value. When that is the same as for the last packet, as is likely, the processor can go
// on with it before it is known.
static __always_inline __u32 ft_as_last_time(__u32* last, __u32 value) {
  if (__builtin_expect(value != *last, 0)) *last = value;
  return READ_ONCE(*last);
}

static __always_inline void ft_prefetch(const __u32* line) {
  if (line) READ_ONCE(*line);
}

// No program runs within another, so one for each processor will do. It is never null.
static __always_inline struct ft_context* ft_own_context(void) {
  return ft_first_element(&contexts);
}

// `context` must be that.
static __always_inline struct ft_packet* ft_packet_of(struct ft_context* context) {
  return (struct ft_packet*)context;
}

// The connection table, as an array of items of which a row has `in_row`.
static __always_inline void* ft_table_item(__u32 index, __u32 in_row) {
  void* table = ft_first_element(&connections);
  if (!table) return 0;
  void* items = ft_first_element(table);
  __u64 offset = index;
  if (__builtin_expect(table_elements.count > 1, 0)) {
    const __u64 element = index / in_row * table_elements.reciprocal >> FT_RECIPROCAL_SHIFT;
    offset -= element * table_elements.rows * in_row;
    items = ft_element(table, element);
  }
  FT_HIDE(offset);
  if (!items || offset >= table_elements.rows * in_row) return 0;
  FT_HIDE(items);  // Or the compiler adds before it has checked.
  __builtin_assume(items);
  return items + offset * (sizeof(union ft_row) / in_row);
}

FT_INLINE union ft_row* ft_row_at(const struct ft_context* context, __u32 row) {
  return ft_table_item(row, 1);
}

FT_INLINE __u32* ft_bucket_at(const struct ft_context* context, __u32 bucket) {
  return ft_table_item(bucket, FT_ROW_BUCKETS);
}

FT_INLINE const struct ft_table_shape* ft_shape(const struct ft_context* context) {
  return &table_shape;
}

static __always_inline const struct ft_port* ft_port_at(__u64 id) {
  FT_HIDE(id);  // Or the compiler drops the modulo where it, unlike the verifier, knows better.
  return &ports[id % FT_MAX_PORTS];
}

static __always_inline bool ft_daemon_runs(void) { return ft_element(&sockets, 0); }

static __always_inline void ft_count(enum ft_counter counter, __u32 packets) {
  struct ft_counters* mine = ft_element(&counters, 0);
  if (mine && counter < FT_COUNTERS) mine->values[counter] += packets;
}

static __always_inline void ft_count_for_port(enum ft_port_counter counter, __u64 port,
                                              __u32 more) {
  struct ft_port_counters* all = ft_element(&port_counters, 0);
  FT_HIDE(port);
  if (all) __sync_fetch_and_add(&all->values[counter][port % FT_MAX_PORTS], more);
}

#endif  // FLOWTIER_BPF_MAPS_H_
