// Follows matching packets from tracepoint to tracepoint, in every namespace.
//
// A packet is known again by its buffer. Where it has been copied, as XDP and AF_XDP do, it is
// known by its mark and one of its ends. So it is followed even where NAT has made it cease to
// match.

#include "tools/hops/packet_reader.h"
// These need what that includes.
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_tracing.h>

#include "bpf/kernel_types.h"

enum { MOST_FOLLOWED = 1 << 16, NETDEV_ALIGN = 32 };
static const __u64 LONGEST_SILENCE = 2000000000;

struct place {
  __u64 device;
  __u64 kind;
};

struct trail {
  __u64 journey;
  __u64 mark;
  __u64 seen_at;
  __u64 source;  // Hashes of address and port, as last seen.
  __u64 destination;
  struct place origin;
  __u64 device;
};

#define MAP(name, map_type, key_type, value_type, entries) \
  struct {                                                 \
    __uint(type, map_type);                                \
    __uint(max_entries, entries);                          \
    __type(key, key_type);                                 \
    __type(value, value_type);                             \
  } name SEC(".maps")

// XDP's tracepoints do not show the packet. It is known only if it is the one packet that this
// processor has given to a veth since it last polled one.
struct last_send {
  __u64 peer;
  __u64 sends;
  struct ft_hop_event event;  // With no journey, unless it is followed.
};

MAP(by_buffer, BPF_MAP_TYPE_LRU_HASH, __u64, struct trail, MOST_FOLLOWED);
MAP(by_mark, BPF_MAP_TYPE_LRU_HASH, __u64, struct trail, MOST_FOLLOWED);
MAP(last_sends, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct last_send, 1);

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 16 << 20);
} events SEC(".maps");

const volatile __u64 wanted[FT_KEY_WORDS];
const volatile __u64 wanted_mask[FT_KEY_WORDS];
__u64 journeys;
__u64 lost;

static __always_inline bool matches(const struct ft_key* key) {
  __u64 differs = 0;
  for (int i = 0; i < FT_KEY_WORDS; i++) differs |= (key->words[i] ^ wanted[i]) & wanted_mask[i];
  return !differs;
}

static __always_inline __u64 hash_end(__be32 ipv4, const __u8* ipv6, __be16 port) {
  return ft_mix(ft_mix((__u64)port << 32 | ipv4, ((const __u64*)ipv6)[0]), ((const __u64*)ipv6)[1]);
}

static __always_inline bool continues(const struct trail* earlier, const struct trail* now) {
  return earlier && earlier->mark == now->mark &&
         now->seen_at - earlier->seen_at < LONGEST_SILENCE &&
         (earlier->origin.device != now->origin.device || earlier->origin.kind != now->origin.kind);
}

// Returns the packet's journey, or zero if it is not wanted.
static __always_inline __u64 follow(const struct sk_buff* skb, const struct ft_hop_event* event,
                                    struct trail* now) {
  const struct ft_key* key = &event->inner;
  now->source = hash_end(key->ipv4_src, key->ipv6_src, key->tp_src);
  now->destination = hash_end(key->ipv4_dst, key->ipv6_dst, key->tp_dst);
  // A clone keeps the first of these, and a packet that is given more room the second.
  const __u64 buffer = (__u64)skb->head, descriptor = (__u64)skb;
  // The flow label tells copies of different sockets' packets apart, but a rule may change it.
  const bool ipv6 = key->eth_type == bpf_htons(ETH_P_IPV6);
  const __u64 mark = now->mark + (ipv6 ? key->ipv6_label : 0);
  const struct trail* earlier = bpf_map_lookup_elem(&by_buffer, &buffer);
  if (!continues(earlier, now)) earlier = bpf_map_lookup_elem(&by_buffer, &descriptor);
  if (!continues(earlier, now)) {
    earlier = bpf_map_lookup_elem(&by_mark, &mark);
    if (!continues(earlier, now)) earlier = 0;
    if (earlier && earlier->source != now->source) {
      // Another socket may send a packet with the same mark, and then neither can be told by it.
      const bool just_sent = event->kind == FT_HOP_QUEUE && !skb->skb_iif;
      if (just_sent) bpf_map_delete_elem(&by_mark, &mark);
      if (just_sent || earlier->destination != now->destination) earlier = 0;
    }
  }
  if (earlier) {
    now->journey = earlier->journey;
    now->origin = earlier->origin;
  } else if (matches(key) || matches(&event->outer)) {
    now->journey = __sync_add_and_fetch(&journeys, 1);
  } else {
    return 0;
  }
  bpf_map_update_elem(&by_buffer, &buffer, now, BPF_ANY);
  bpf_map_update_elem(&by_buffer, &descriptor, now, BPF_ANY);
  bpf_map_update_elem(&by_mark, &mark, now, BPF_ANY);
  return now->journey;
}

// The next packet may well get the same memory.
static __always_inline void forget(const struct sk_buff* skb) {
  const __u64 buffer = (__u64)skb->head, descriptor = (__u64)skb;
  bpf_map_delete_elem(&by_buffer, &buffer);
  bpf_map_delete_elem(&by_buffer, &descriptor);
}

static __always_inline void describe(const struct net_device* device, struct ft_hop_device* to) {
  to->ifindex = BPF_CORE_READ(device, ifindex);
  to->netns = BPF_CORE_READ(device, nd_net.net, ns.inum);
  BPF_CORE_READ_INTO(&to->name, device, name);
}

static __always_inline void report(struct ft_hop_event* event) {
  if (bpf_ringbuf_output(&events, event, sizeof(*event), BPF_RB_NO_WAKEUP))
    __sync_fetch_and_add(&lost, 1);
}

// Fills in the event, and returns whether the packet is wanted.
static __always_inline bool fill_event(const struct sk_buff* skb, struct ft_hop_event* event) {
  struct trail now = {.seen_at = bpf_ktime_get_ns(),
                      .origin = {(__u64)skb->dev, event->kind},
                      .device = (__u64)skb->dev};
  const __u64 head = (__u64)skb->head;
  struct cursor cursor = {head + skb->mac_header, head + skb->tail};
  const bool has_ethernet = read_ethernet(&cursor, &event->outer);
  const bool tagged =
      skb->protocol == bpf_htons(ETH_P_8021Q) || skb->protocol == bpf_htons(ETH_P_8021AD);
  // On its way out, a tagged packet's network header may be before or after its tags.
  if (!has_ethernet || !tagged) {
    cursor.at = event->kind == FT_HOP_RECEIVE ? (__u64)skb->data : head + skb->network_header;
    cursor.type = skb->protocol;
  }
  if (bpf_core_field_exists(skb->vlan_present) ? BPF_CORE_READ_BITFIELD_PROBED(skb, vlan_present)
                                               : skb->vlan_proto) {
    event->outer.vlan_tci[0] = bpf_htons(skb->vlan_tci | FT_VLAN_PRESENT);
  }
  if (!read_keys(&cursor, event, &now.mark)) return false;
  if (!(event->journey = follow(skb, event, &now))) return false;
  event->nanoseconds = now.seen_at;
  describe(skb->dev, &event->device);
  return true;
}

static __always_inline int trace(const struct sk_buff* skb, enum ft_hop_kind kind) {
  struct ft_hop_event event = {.kind = kind};
  if (fill_event(skb, &event)) report(&event);
  return 0;
}

static __always_inline struct last_send* last_send(void) {
  const __u32 only = 0;
  return bpf_map_lookup_elem(&last_sends, &only);
}

// Null for any other kind of device. A veth's private data begin with its peer.
static __always_inline const struct net_device* veth_peer(const struct net_device* device) {
  char kind[6] = {};
  bpf_probe_read_kernel_str(kind, sizeof(kind), BPF_CORE_READ(device, rtnl_link_ops, kind));
  const struct net_device* peer = 0;
  if (bpf_strncmp(kind, sizeof(kind), "veth")) return peer;
  const __u64 own = (bpf_core_type_size(struct net_device) + NETDEV_ALIGN - 1) & -NETDEV_ALIGN;
  bpf_probe_read_kernel(&peer, sizeof(peer), (void*)device + own);
  return peer;
}

SEC("tp_btf/net_dev_queue")
int BPF_PROG(on_queue, const struct sk_buff* skb) { return trace(skb, FT_HOP_QUEUE); }

SEC("tp_btf/netif_receive_skb")
int BPF_PROG(on_receive, const struct sk_buff* skb) { return trace(skb, FT_HOP_RECEIVE); }

SEC("tp_btf/net_dev_start_xmit")
int BPF_PROG(on_send, const struct sk_buff* skb, const struct net_device* device) {
  struct last_send* last = last_send();
  if (!last) return 0;
  last->sends++;
  last->event = (struct ft_hop_event){.kind = FT_HOP_SEND};
  if (!fill_event(skb, &last->event)) return 0;
  const struct net_device* peer = veth_peer(device);
  last->peer = (__u64)peer;
  if (peer)
    describe(peer, &last->event.peer);
  else
    last->sends--;
  report(&last->event);
  return 0;
}

SEC("tp_btf/napi_poll")
int BPF_PROG(on_poll) {
  struct last_send* last = last_send();
  if (last) last->sends = 0;
  return 0;
}

static __always_inline int trace_xdp(const struct net_device* device, enum ft_hop_kind kind,
                                     __u32 detail) {
  struct last_send* last = last_send();
  if (!last || last->sends != 1 || !last->event.journey || last->peer != (__u64)device) return 0;
  last->sends = 0;
  struct ft_hop_event* event = &last->event;
  event->nanoseconds = bpf_ktime_get_ns();
  event->kind = kind;
  event->detail = detail;
  event->device = event->peer;
  report(event);
  return 0;
}

SEC("tp_btf/xdp_redirect")
int BPF_PROG(on_redirect, const struct net_device* device, void* program, void* target, int error,
             enum bpf_map_type map_type) {
  return trace_xdp(device, FT_HOP_XDP, map_type);
}

SEC("tp_btf/xdp_redirect_err")
int BPF_PROG(on_failed_redirect, const struct net_device* device, void* program, void* target,
             int error) {
  return trace_xdp(device, FT_HOP_XDP_DROP, -error);
}

SEC("tp_btf/xdp_exception")
int BPF_PROG(on_exception, const struct net_device* device) {
  return trace_xdp(device, FT_HOP_XDP_DROP, 0);
}

SEC("tp_btf/kfree_skb")
int BPF_PROG(on_drop, const struct sk_buff* skb, void* location, int reason) {
  struct ft_hop_event event = {.kind = FT_HOP_DROP, .detail = reason};
  if (!fill_event(skb, &event)) return 0;
  __u64 address = (__u64)location;
  bpf_snprintf(event.function, sizeof(event.function), "%ps", &address, sizeof(address));
  report(&event);
  forget(skb);
  return 0;
}

SEC("tp_btf/skb_copy_datagram_iovec")
int BPF_PROG(on_read, const struct sk_buff* skb) {
  const __u64 buffer = (__u64)skb->head;
  struct ft_hop_event event = {.kind = FT_HOP_READ};
  if (!bpf_map_lookup_elem(&by_buffer, &buffer) || !fill_event(skb, &event)) return 0;
  event.device = (struct ft_hop_device){};
  bpf_get_current_comm(event.device.name, sizeof(event.device.name));
  report(&event);
  return 0;
}

// No tracepoint fires when tc hands a packet straight to a veth's peer, so this may be the only
// sign that it has arrived.
SEC("tp_btf/consume_skb")
int BPF_PROG(on_free, const struct sk_buff* skb) {
  const __u64 buffer = (__u64)skb->head;
  const struct trail* trail = bpf_map_lookup_elem(&by_buffer, &buffer);
  if (!trail) return 0;
  const bool moved = trail->device != (__u64)skb->dev && skb->skb_iif &&
                     skb->skb_iif == BPF_CORE_READ(skb, dev, ifindex);
  if (moved) trace(skb, FT_HOP_DONE);
  forget(skb);
  return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
