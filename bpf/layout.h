// The memory that the kernel programs share with C++: the flow key, the ports, the steps, the
// counters and the punt device's framing. table/layout.h has the flows. Valid as both C and C++.
//
// Userspace is the only writer of everything here except counters, admissions and each processor's
// own step. It fills a record while no program can reach it, publishes it with one aligned store,
// and reuses it only after a grace period. docs/internals.md has the whole picture.

#ifndef FLOWTIER_BPF_LAYOUT_H_
#define FLOWTIER_BPF_LAYOUT_H_

#include <linux/types.h>

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

// ---- The key -----------------------------------------------------------------------------------

enum {
  FT_KEY_WORDS = 10,
  FT_NARROW_WORDS = 5,  // All that an IPv4 packet fills.

  FT_MAX_VLANS = 2,
  FT_VLAN_PRESENT = 0x1000,   // In a key's TCI, this takes the place of the DEI bit.
  FT_ETH_TYPE_NONE = 0x05ff,  // An 802.3 frame that carries no Ethernet type.

  FT_IPV6_LABEL_MASK = 0xfffff,  // Of the first word of an IPv6 header.

  FT_FRAG_ANY = 1,
  FT_FRAG_LATER = 2,

  FT_SEGMENT_FLAGS = 0x89,  // TCP's CWR, PSH and FIN, which segmentation gives to one segment only.
};

// A packet's headers, or a mask over them. Fields are big-endian, and zero if the packet lacks
// them.
struct ft_key {
  union {
    __u64 words[FT_KEY_WORDS];
    struct {
      __be16 in_port;  // The switch-wide port id in a flow; the bridge's port number in a rule.
      __be16 eth_type;
      __be16 vlan_tci[FT_MAX_VLANS];  // Outermost first.

      __u8 eth_dst[6];
      __u8 eth_src[6];
      __be16 tcp_flags;
      __u8 vlan_8021ad[FT_MAX_VLANS];  // 1 if that tag's type is 0x88a8 rather than 0x8100.

      union {
        __be32 ipv4_src;  // Also ARP's sender.
        __be32 ipv6_label;
      };
      __be32 ipv4_dst;  // Also ARP's target.

      __u8 ip_proto;  // Also ARP's operation.
      __u8 ip_tos;
      __u8 ip_ttl;
      __u8 ip_frag;
      __be16 tp_src;  // Also ICMP's type. Zero in a later fragment.
      __be16 tp_dst;  // Also ICMP's code. Zero in a later fragment.

      __u8 ipv6_src[16];  // Also ARP's sender MAC.
      __u8 ipv6_dst[16];  // Also ARP's target MAC.

      __be32 tun_id;  // Of the tunnel that it came in by. Rules see these as metadata.
      union {
        __be32 tun_src;     // Zero over IPv6.
        __be32 tun_option;  // In its place, for a port that has a `geneve_option`.
      };
    };

    // For the stages after the first (shared/stage.h).
    struct {
      __u32 table_outcome;  // Only in the BPF table; see ft_stage.
      __be32 details_hash;
      __u64 details_label[2];
      __u64 unused[2];
      __be32 ipv6_words[2][4];
      __be32 ct_mark;
      __u32 outcome;
    };
  };
};

// Rules judge a datagram by its first fragment, so that must hold all the headers, and no later one
// may overwrite them when the receiver reassembles it (RFC 1858 and RFC 7112).
enum {
  FT_TCP_HEADER_BYTES = 20,
  FT_SCTP_HEADER_BYTES = 12,
  FT_MAX_FRAGMENT_EXTENSIONS = 128,  // Bytes of IPv6 extension headers after the fragment header.

  // The lowest offset of a later IPv6 fragment. Its own next header says nothing, since the
  // receiver heeds only the first fragment's (RFC 8200).
  FT_LEAST_IPV6_OFFSET = FT_MAX_FRAGMENT_EXTENSIONS + FT_TCP_HEADER_BYTES,
};

static inline __attribute__((always_inline)) __u32 ft_least_ipv4_offset(__u8 proto) {
  const __u8 tcp = 6, sctp = 132;
  return proto == tcp ? FT_TCP_HEADER_BYTES : proto == sctp ? FT_SCTP_HEADER_BYTES : 0;
}

// One round of hashing. The fold carries a word's high bits back down, where the next
// multiplication can spread them.
static inline __attribute__((always_inline)) __u64 ft_mix(__u64 hash, __u64 word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
  return hash ^ (hash >> 32);
}

static inline __attribute__((always_inline)) __u32 ft_finish(__u64 hash, __u32 last) {
  return ((hash + last) * 0x9e3779b97f4a7c15ULL) >> 32;
}

static inline __attribute__((always_inline)) __u32 ft_bucket(__u32 hash, __u32 buckets) {
  return (__u64)hash * buckets >> 32;
}

// ---- Ports -------------------------------------------------------------------------------------

enum {
  FT_MAX_PORTS = 4096,  // Port ids are 1 to 4095.
  FT_MAX_MASKS = 15,    // For each ingress port.

  FT_DEVICE_SLOTS = 4 * FT_MAX_PORTS,
  FT_DEVICE_PROBES = 8,

  FT_MAX_SOCKETS = 16384,
  FT_MAX_PUNT_QUEUES = 256,  // The punt device's sockets come first in the socket map.
  FT_PUNT_PORT = 0,  // Its place in the port table, which gives the index of the kernel's end.

  // Longer frames reach the workers through a packet socket on the punt device.
  FT_MAX_SOCKET_FRAME = 1784,
  // A port with a larger MTU uses the punt device for frames of any size, to keep them in order.
  FT_MAX_SOCKET_MTU = FT_MAX_SOCKET_FRAME - 14 - 4,

  // The tc helpers that add and remove the punt framing stop just short of 16 KiB.
  FT_MAX_MTU = 16000,
};

enum ft_port_flag {
  FT_PORT_UP = 1 << 0,
  FT_PORT_FAIL_HOST = 1 << 1,    // With no daemon, misses go to the host's stack.
  FT_PORT_XDP = 1 << 2,          // It has the XDP hook, as well as the tc one.
  FT_PORT_XDP_GENERIC = 1 << 3,  // ... in generic mode, which also sees what tc sends to the host.
  FT_PORT_PEER = 1 << 4,         // Frames for peer_mac may go straight into the peer's namespace.
  FT_PORT_HOOK_CHANGING = 1 << 5,  // It may or may not have an XDP program, so tc does everything.
  FT_PORT_COUNTS_DROPS = 1 << 6,   // The daemon reads what it fails to send from its statistics.
  FT_PORT_TUNNEL = 1 << 7,         // It shares its device with others.
  FT_PORT_CAPTURED = 1 << 8,
  FT_PORT_ZERO_COPY = 1 << 9,       // Its frames may lie in the buffers of an AF_XDP socket.
  FT_PORT_SPLITS_FRAMES = 1 << 10,  // Its driver shows XDP only one buffer of an oversized frame.
  FT_PORT_XDP_ON_EACH_BUFFER = 1 << 11,  // ... and then each of the others, as if it were a frame.
  FT_PORT_XDP_MULTI_BUFFER = 1 << 12,    // XDP can send it a frame that is in several buffers.
  FT_PORT_FLOWER_TRANSPORT = 1 << 13,    // It has `tc` flows of that ft_flower_class.
  FT_PORT_SKIPS_STACK = 1 << 14,  // It is a tunnel whose outer packets the host need not see.
  FT_PORT_UDP_TUNNEL = 1 << 15,
  FT_PORT_SKIPS_STACK_IN = 1 << 16,  // FT_PORT_SKIPS_STACK also holds for what it receives.
  FT_PORT_UNFILTERED = 1 << 17,      // It is an underlay with no other program's ingress filter.
  FT_PORT_SAMPLED = 1 << 18,
};

// Finds a port by interface index: the entry is within FT_DEVICE_PROBES slots of the index.
union ft_device {
  __u64 word;
  struct {
    __u32 ifindex;
    __u32 port;  // Or a tunnel device's kind.
  };
};

// A port's whole table, as of one generation. Zero if it has none.
union ft_whole {
  __u64 word;
  struct {
    __u32 generation;
    __be16 port_number;  // What the rules call the port.
    __u16 table;
  };
};

enum { FT_HAS_ZONE = 1 << 16 };

struct ft_port {
  __u32 flows;        // The address of its ft_packed_table.
  __u32 likely_step;  // The first step of most of its packets. Only a guess.
  __u32 likely_zone;  // With FT_HAS_ZONE, where exact_cache.h is likely to find them. Or zero.
  __u32 ifindex;
  __u32 flags;
  __u32 max_frame;     // The MTU and an Ethernet header. A tagged frame may be 4 bytes longer.
  __u16 first_socket;  // Receive queue N's socket is at first_socket + N in the socket map.
  __u16 sockets;
  __u32 flower_limit;  // The longest frame that its `tc` flows may get. Zero if it has none.
  __u64 mac;           // In its first six bytes.
  __u64 peer_mac;
  union ft_whole whole;
  __be32 geneve_option;  // The header of the one that it understands. Zero if there is none.
  __u32 sample_chance;   // With FT_PORT_SAMPLED, for each packet that comes in.
} __attribute__((aligned(64)));

// ---- Tunnels -----------------------------------------------------------------------------------

// The kind of a tunnel device is one of these, plus its UDP port or, for GRE, its IP version.
enum {
  FT_VXLAN = 1 << 16,
  FT_GENEVE = 2 << 16,
  FT_GRE = 3 << 16,

  FT_TUNNEL_TTL = 64,
  FT_VXLAN_HAS_KEY = 0x08000000,
  FT_VXLAN_OVER_IPV4 = 14 + 20 + 8 + 8,
  FT_VXLAN_OVER_IPV6 = 14 + 40 + 8 + 8,
  FT_GENEVE_OPTION_BYTES = 8,  // Of a port's own, with its header.
};

// What a packet's outer headers say, or are to. IPv4 addresses are mapped into IPv6.
struct ft_tunnel {
  __be32 remote[4];
  __be32 local[4];
  __u32 key;
  __be32 option;  // The data of the port's Geneve option. If it is zero, there is none.
};

// A packet belongs to the first port that it finds, with none of these, then each, then both.
enum ft_tunnel_scope {
  FT_ANY_KEY = 1,
  FT_ANY_REMOTE = 2,
  FT_TUNNEL_SCOPES = 4,
  FT_DEVICE_EXISTS = FT_TUNNEL_SCOPES,  // No port. It says that there is a device of this kind.
  FT_HOST_HAS_ADDRESS,                  // No port either.
};

struct ft_tunnel_match {
  __be32 address[4];
  __u32 key;
  __u32 kind : 24;
  __u32 scope : 8;
};

struct ft_tunnel_port {
  __be32 local[4];  // Zero for any.
  __u32 port;
};

// ---- Steps -------------------------------------------------------------------------------------

enum {
  FT_MAX_STEPS = 1 << 16,  // Of one flow, which is more than translation makes.
  FT_FLOW_METERS = 32,
};

enum ft_target {
  FT_TARGET_DROP,
  FT_TARGET_PORT,
  FT_TARGET_HOST,
  FT_TARGET_METER,  // It has no edits, and drops the packet for all later steps.
  FT_TARGET_TUNNEL,
  FT_TARGET_STAGE,       // The flow's only step. Its packets go on to that stage.
  FT_TARGET_CANDIDATES,  // No step, but an ft_candidates.
  FT_TARGET_NONE,        // No step, but an ft_encap or an ft_observer.
  FT_TARGET_SAMPLE,
};

// All but FT_FALL_THROUGH and FT_NOT_BACK are for the whole flow, and are read from its first step.
enum ft_step_flag {
  FT_RUN_AT_XDP = 1 << 0,
  FT_RUN_AT_TC = 1 << 1,
  FT_PER_SEGMENT = 1 << 2,       // Matches some of FT_SEGMENT_FLAGS.
  FT_CHANGES_CHECKSUM = 1 << 3,  // Rewrites addresses or ports.
  FT_FALL_THROUGH = 1 << 4,      // The last step, to the host, with no edit in it or before it.
  FT_ENCAPSULATES = 1 << 5,
  FT_NOT_BACK = 1 << 6,       // It sends nothing to the port that the packet came in by.
  FT_CHECKS_LENGTH = 1 << 7,  // The rules treat frames that are longer than `longest` otherwise.
};

enum ft_edit {
  FT_EDIT_ETH = 1 << 0,
  FT_EDIT_ADDRESSES = 1 << 1,
  FT_EDIT_IP = 1 << 2,  // The first word of the IP header, or the TTL.
  FT_EDIT_PORTS = 1 << 3,
  FT_EDIT_VLAN = 1 << 4,
  FT_EDIT_TTL_DOWN = 1 << 5,  // By one. The second always comes with FT_EDIT_IP.
  FT_EDIT_TTL_UP = 1 << 6,
  FT_EDIT_TUPLE = 1 << 7,  // Before the rest: the addresses and ports from some stage, for NAT.
};

// Gives a pushed tag the type 0x88a8. It takes the place of the DEI bit, which is sent as zero.
enum { FT_PUSH_8021AD = 0x1000 };

// An edit of 32 bits as they lie in the frame: new = (old & keep) | set.
struct ft_patch {
  __u32 keep;
  __u32 set;
};

// Edits the packet as the previous step left it, then sends it. Flows share equal lists of steps.
struct ft_step {
  __u32 next;
  __u16 port;  // Or meter.
  __u8 target;
  __u8 flags;
  __u8 edits;
  __u8 vlan_pops : 4;
  __u8 vlan_pushes : 4;
  __s8 growth;  // Of the frame since it arrived, not counting an outer tag, which MTUs allow for.
  __u8 segment_flags;  // With FT_PER_SEGMENT, which they are.
  __u8 ttl_keep;
  __u8 ttl_set;
  __u16 longest;  // Of the frames that it takes, with FT_ENCAPSULATES or FT_CHECKS_LENGTH.
  struct ft_patch ip_first_word;
  __be16 vlans[FT_MAX_VLANS];  // TCIs, perhaps with FT_PUSH_8021AD. Pushed in this order.
  struct ft_patch eth[3];      // The patches from here on can take action data.
  struct ft_patch ports;
  struct ft_patch addresses[8];  // Source then destination: two for IPv4, eight for IPv6.
  __u32 index : 28;      // Of its ft_encap or ft_observer among the steps, or a stage or a queue.
  __u32 tuple_from : 4;  // With FT_EDIT_TUPLE, that stage's depth.
};

struct ft_encap {
  __u16 longest;  // Of the frames that it takes whole.
  __u16 queue;
  __u16 underlay;  // The port to send to, with `headers`.
  __u8 target;
  __u8 ipv6 : 1;
  __u8 has_headers : 1;
  struct ft_tunnel tunnel;
  __u64 headers[10];  // With no lengths or source port, and IPv4's checksum so.
};

// The priority that takes a packet to class 1:(QUEUE + 1) of the egress device's qdisc.
static inline __attribute__((always_inline)) __u32 ft_queue_priority(__u32 queue) {
  return 0x10000 + queue + 1;
}

// ---- Meters ------------------------------------------------------------------------------------

enum {
  FT_MAX_METERS = 16384,
  FT_XDP_METERS = 4,    // Of one flow, together with its samples.
  FT_METER_TICKS = 16,  // In a nanosecond.
  FT_METER_COST_SHIFT = 16,
};

// A token bucket, kept as the time at which it will be full again, so that one word holds it. The
// programs and the workers share it.
struct ft_meter {
  __u64 full_at;
  __u64 depth;        // The time that it takes to fill.
  __u64 packet_cost;  // Ticks, shifted. One of the two is zero.
  __u64 byte_cost;
  __u64 passed;
  __u64 dropped;
  __u32 id;  // What rules call it.
  __u32 padding[3];
};

// Whether a buffer may pass. One of many packets does if the bucket holds enough for one of them,
// and the rest is owed, so that a small burst size does not stop TCP.
static inline __attribute__((always_inline)) int ft_meter_admits(struct ft_meter* meter,
                                                                 __u64 nanoseconds, __u64 packets,
                                                                 __u64 bytes) {
  const volatile struct ft_meter* seen = meter;
  const __u64 now = nanoseconds * FT_METER_TICKS;
  const __u64 cost = (packets * seen->packet_cost + bytes * seen->byte_cost) >> FT_METER_COST_SHIFT;
  const __u64 full_at = seen->full_at;
  const __u64 owed = full_at > now ? full_at - now : 0;
  if (owed + cost / packets > seen->depth) {
    __sync_fetch_and_add(&meter->dropped, packets);
    return 0;
  }
  if (owed || __sync_val_compare_and_swap(&meter->full_at, full_at, now + cost) != full_at) {
    __sync_fetch_and_add(&meter->full_at, cost);
  }
  __sync_fetch_and_add(&meter->passed, packets);
  return 1;
}

// ---- flower ------------------------------------------------------------------------------------

// The `tc` tier's filters, by what they rely on in a packet.
enum ft_flower_class {
  FT_FLOWER_LINK,       // Nothing: they rewrite at most the Ethernet header and VLAN tags.
  FT_FLOWER_NETWORK,    // At most one tag, for pedit to find the ARP or IP header.
  FT_FLOWER_TRANSPORT,  // Also one whole packet, for csum to mend or for its TCP flags to be right.
  FT_FLOWER_CLASSES,
};

// flower would report what a frame of this Ethernet type carries, rather than the type.
static inline __attribute__((always_inline)) int ft_misleads_flower(__u16 type) {
  const int third_tag = type == 0x8100 || type == 0x88a8;
  const int pppoe_batman_hsr_prp =
      type == 0x8864 || type == 0x4305 || type == 0x892f || type == 0x88fb;
  return third_tag || pppoe_batman_hsr_prp || type == FT_ETH_TYPE_NONE;
}

// ---- Counters, one set for each CPU ------------------------------------------------------------

// The next daemon reads these too, so new ones go last.
enum ft_counter {
  FT_COUNT_XDP,  // Packets whose fate the XDP hook decided.
  FT_COUNT_TC,
  FT_COUNT_MISS_TO_HOST,  // Misses that went to the host's stack, for want of a daemon.
  FT_DROP_NO_DAEMON,
  FT_DROP_PORT_DOWN,
  FT_DROP_TOO_BIG,
  FT_DROP_SEND_FAILED,
  FT_DROP_EDIT_FAILED,
  FT_DROP_PUNT_FAILED,
  FT_DROP_QUEUE_FULL,
  FT_DROP_METER,
  FT_DROP_UNKNOWN_TUNNEL,
  FT_DROP_BAD_TUNNEL,
  FT_DROP_CONN_TABLE_FULL,
  FT_DROP_ZONE_LIMIT,
  FT_DROP_NAT_EXHAUSTED,
  FT_COUNTERS,
};

struct ft_counters {
  __u64 values[FT_COUNTERS];
};

// What the flows' counts cannot say, by port. The next daemon reads these too.
enum ft_port_counter {
  FT_METERED_PACKETS,  // They have passed a meter on their way to it.
  FT_METERED_BYTES,
  FT_REFUSED_PACKETS,  // It was down, or they were too long for it.
  FT_PORT_COUNTERS,
};

struct ft_port_counters {
  __u64 values[FT_PORT_COUNTERS][FT_MAX_PORTS];
};

// ---- Samples -----------------------------------------------------------------------------------

// A chance is out of 2^32, less one. So UINT32_MAX is certain.
enum { FT_SAMPLE_BYTES = 128 };

// Whom a `sample` action is for.
struct ft_observer {
  __u32 chance;
  __u16 unused;
  __u8 target;
  __u8 padding;
  __u64 bridge;  // The hash of its name. Zero for a port's own samples.
  __u32 export_id;
  __u32 domain;
  __u32 point;
  __u32 more_padding;
};

// In the ring of samples.
struct ft_sampled {
  struct ft_observer observer;
  __u32 packets;  // A buffer of many has so many times the chance.
  __u32 bytes;    // Of them all.
  __u16 in_port;
  __u16 kept;
  __be16 vlan_tpid;  // As in ft_punt_prefix.
  __be16 vlan_tci;
  __u8 frame[FT_SAMPLE_BYTES];
};

// ---- Captures ----------------------------------------------------------------------------------

enum {
  FT_CAPTURES = 8,
  FT_CAPTURE_HEAD = 256,     // The programs match a frame by this much of it.
  FT_CAPTURE_BYTES = 65600,  // Of a frame: a whole IP packet, with any Ethernet header.
};

enum ft_direction { FT_IN = 1, FT_OUT = 2 };

struct ft_capture {
  struct ft_key value;
  struct ft_key mask;
  __u32 port;  // Zero if the slot is free.
  __u32 directions : 8;
  __u32 bytes : 24;  // To keep of each frame.
  __u64 lost;        // Frames that found the ring full.
};

// In a capture's ring. The frame follows.
struct ft_captured {
  __u64 nanoseconds;
  __u32 length;
  __u32 kept;
  __be16 vlan_tpid;  // As in ft_punt_prefix.
  __be16 vlan_tci;
  __u16 direction;
  __u16 unmatched;  // The programs cannot parse it, so the daemon must see whether it matches.
};

// ---- The punt device ---------------------------------------------------------------------------

enum { FT_PUNT_ETH_TYPE = 0x88b5 };  // IEEE's local experimental type.

// Precedes a frame on its way from tc to the workers. Shaped as an Ethernet header, so that the
// device takes it for one.
struct ft_punt_prefix {
  __u16 port;
  __be16 vlan_tpid;  // The outer tag, which tc holds outside the frame; zero if there is none.
  __be16 vlan_tci;
  __u16 queue;        // The index of its ft_punt_queue,
  __u16 serial;       // its number among all the frames admitted there,
  __u16 port_serial;  // and among its port's.
  __be16 eth_type;
  __u16 tunnel;      // Whether an ft_tunnel follows.
  __u16 after;       // The serial number of the last frame before it in the queue's other stream.
  __u16 arrival[2];  // The low bits of its place in ft_upcalls' order.
};

// Orders the packets that addresses are learned from, so that the latest wins although some wait
// for a worker and others follow a flow. Each upcall raises it by two and takes the new value. A
// packet that follows a flow takes the odd number after that.
struct ft_upcalls {
  __u64 latest;
  __u64 rest_of_cache_line[7];
} __attribute__((aligned(64)));

enum {
  FT_SOCKET_RING = 2048,  // The frames that can wait at an AF_XDP socket.
  FT_LARGE_FRAMES = 512,  // And at the packet socket.
};

// How many frames wait for a worker: the serial number of the last one admitted, less that of the
// last one taken. By port, with the total at FT_PUNT_PORT. Each of the device's queues has two
// streams, the second for large frames.
struct ft_punt_queue {
  __u16 admitted[FT_MAX_PORTS];
  __u16 taken[FT_MAX_PORTS];
};

// Which of those a stream has.
static inline __attribute__((always_inline)) __u32 ft_punt_stream(__u32 queue, int large) {
  return 2 * queue + (large ? 1 : 0);
}

// Follows a frame on its way back. tc can trim any frame's tail, but only an IP packet's head. For
// a tunnel, an ft_tunnel comes between them.
struct ft_punt_trailer {
  __u32 cookie;
  __u16 port : 12;
  __u16 target : 4;
  __u16 queue;
};

// Set once, before the programs load.
struct ft_config {
  __u64 seed;    // Of the tables' hashes.
  __u32 cookie;  // Random. Marks a packet that is already on its way to the host's stack.
  __u32 netns;   // The inode of the switch's network namespace.
};

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_BPF_LAYOUT_H_
