// Copies a captured port's frames into the rings of the captures that want them.
//
// A packet socket on the port's device runs ft_capture on all that tcpdump would see. The rest are
// frames at the XDP hook, and those of tunnel ports, which share a device. Those places test
// FT_PORT_CAPTURED, and call here.

#ifndef FLOWTIER_BPF_CAPTURE_H_
#define FLOWTIER_BPF_CAPTURE_H_

#include <linux/if_packet.h>

#include "bpf/handover.h"
#include "bpf/parse.h"

// A packet socket's program cannot address a frame, so all parse a copy of its start.
struct ft_sample {
  struct ft_key key;
  struct ft_captured record;
  __u32 head_bytes;
  __u8 head[FT_CAPTURE_HEAD + 64] __attribute__((aligned(8)));  // With room for the last header.
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct ft_sample);
} samples SEC(".maps");

__noinline int ft_parse_sample(void) {
  struct ft_sample* sample = ft_element(&samples, 0);
  if (!sample) return false;
  sample->key = (struct ft_key){};
  struct ft_headers headers = {};
  if (sample->record.vlan_tpid) {
    ft_key_vlan(&sample->key, 0, sample->record.vlan_tpid, sample->record.vlan_tci);
    headers.tags = 1;
  }
  const __u64 bytes = sample->head_bytes;
  if (bytes > FT_CAPTURE_HEAD) return false;
  const struct ft_frame frame = {sample->head, sample->head + bytes, FT_CAPTURE_HEAD};
  return ft_parse(&frame, &sample->key, &headers) && headers.ip_end <= sample->record.length;
}

static __always_inline struct ft_capture* ft_capture_at(__u64 slot) {
  barrier_var(slot);
  return &captures[slot % FT_CAPTURES];
}

// How many bytes a capture wants of the sample.
__noinline int ft_wanted_bytes(__u32 slot, __u32 port_id) {
  const struct ft_capture* capture = ft_capture_at(slot);
  const struct ft_sample* sample = ft_element(&samples, 0);
  if (!sample || READ_ONCE(capture->port) != port_id) return 0;
  if (!(capture->directions & sample->record.direction)) return 0;
  __u64 differs = 0;
#pragma unroll
  for (int i = 0; i < FT_KEY_WORDS; i++) {
    differs |= (sample->key.words[i] ^ capture->value.words[i]) & capture->mask.words[i];
  }
  const __u32 length = sample->record.length;
  if (sample->record.unmatched) return length < FT_CAPTURE_BYTES ? length : FT_CAPTURE_BYTES;
  return differs ? 0 : length < capture->bytes ? length : capture->bytes;
}

// In these, `at_xdp` is a constant that says which kind of `context` it is. So is `room`.
static __always_inline bool ft_load_start(void* context, bool at_xdp, void* to, __u64 bytes,
                                          __u32 room) {
  __u64 last = bytes - 1;
  barrier_var(last);
  if (last >= room) return false;
  return !(at_xdp ? bpf_xdp_load_bytes(context, 0, to, last + 1)
                  : bpf_skb_load_bytes(context, 0, to, last + 1));
}

static __always_inline bool ft_record_frame(void* context, bool at_xdp, void* ring,
                                            const struct ft_captured* header, __u32 room) {
  struct ft_captured* record = bpf_ringbuf_reserve(ring, sizeof(*record) + room, 0);
  if (!record) return false;
  *record = *header;
  if (!ft_load_start(context, at_xdp, record + 1, header->kept, room)) record->kept = 0;
  bpf_ringbuf_submit(record, 0);
  return true;
}

static __always_inline void ft_offer(void* context, bool at_xdp, __u32 port_id,
                                     const struct ft_captured* facts) {
  struct ft_sample* sample = ft_element(&samples, 0);
  if (!sample || !ft_daemon_runs()) return;
  const __u32 head_bytes = facts->length < FT_CAPTURE_HEAD ? facts->length : FT_CAPTURE_HEAD;
  if (!ft_load_start(context, at_xdp, sample->head, head_bytes, FT_CAPTURE_HEAD)) return;
  sample->head_bytes = head_bytes;
  struct ft_captured* record = &sample->record;
  *record = *facts;
  record->nanoseconds = bpf_ktime_get_ns();
  record->unmatched = !ft_parse_sample();

#pragma nounroll
  for (__u32 slot = 0; slot < FT_CAPTURES; slot++) {
    const __u32 kept = record->kept = ft_wanted_bytes(slot, port_id);
    void* ring = kept ? ft_element(&capture_rings, slot) : 0;
    if (!ring) continue;
    // Room in a ring comes only in constant sizes.
    const bool recorded = kept <= 256    ? ft_record_frame(context, at_xdp, ring, record, 256)
                          : kept <= 2048 ? ft_record_frame(context, at_xdp, ring, record, 2048)
                          : kept <= 16384
                              ? ft_record_frame(context, at_xdp, ring, record, 16384)
                              : ft_record_frame(context, at_xdp, ring, record, FT_CAPTURE_BYTES);
    if (!recorded) __sync_fetch_and_add(&ft_capture_at(slot)->lost, 1);
  }
}

__noinline int ft_capture_xdp(struct xdp_md* xdp, __u32 port_id, enum ft_direction direction) {
  const struct ft_captured facts = {.length = bpf_xdp_get_buff_len(xdp), .direction = direction};
  ft_offer(xdp, true, port_id, &facts);
  return 0;
}

__noinline int ft_capture_skb(struct __sk_buff* skb, __u32 port_id, enum ft_direction direction) {
  struct ft_captured facts = {.length = skb->len, .direction = direction};
  if (skb->vlan_present) {
    facts.vlan_tpid = skb->vlan_proto;
    facts.vlan_tci = bpf_htons(skb->vlan_tci);
  }
  ft_offer(skb, false, port_id, &facts);
  return 0;
}

static __always_inline bool ft_is_captured(const struct ft_port* port) {
  return __builtin_expect(port->flags & FT_PORT_CAPTURED, 0);
}

// Whether a frame that the device receives has met the XDP program, or enters it a second time.
static __always_inline bool ft_was_offered(const struct __sk_buff* skb,
                                           const struct ft_port* port) {
  const __u32 flags = READ_ONCE(port->flags);
  if (skb->mark == ft_host_mark(port)) return true;
  if (!(flags & FT_PORT_HOOK_CHANGING)) return flags & FT_PORT_XDP;
  return skb->vlan_present && ft_is_handover(skb->vlan_proto, skb->vlan_tci);
}

// The socket itself gets nothing.
SEC("socket")
int ft_capture(struct __sk_buff* skb) {
  const __u32 port_id = ft_port_id(skb->ifindex);
  const bool out = skb->pkt_type == PACKET_OUTGOING;
  if (port_id && (out || !ft_was_offered(skb, ft_port_at(port_id)))) {
    ft_capture_skb(skb, port_id, out ? FT_OUT : FT_IN);
  }
  return 0;
}

#endif  // FLOWTIER_BPF_CAPTURE_H_
