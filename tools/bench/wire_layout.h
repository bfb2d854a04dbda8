// What the wire's BPF programs share with C++.

#ifndef FLOWTIER_TOOLS_BENCH_WIRE_LAYOUT_H_
#define FLOWTIER_TOOLS_BENCH_WIRE_LAYOUT_H_

#include <linux/types.h>

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

// The last bytes of the Ethernet addresses 02:00:00:00:00:*.
enum ft_wire_mac { FT_MAC_SINK = 2, FT_MAC_GUEST, FT_MAC_REWRITTEN, FT_MAC_WAITING };

enum {
  FT_WIRE_TIME_AT = 54,  // Where a frame of the generator's has the time that it was sent.
  FT_WIRE_DELAYS = 1 << 16,
  FT_WIRE_TTL = 64,
  FT_WIRE_OUTER_BYTES = 50,
  FT_WIRE_CLAIM = 64,  // How many of the trace's packets a processor takes at a time.
};

// Where a frame has the packet's addresses and ports.
enum ft_wire_framing {
  FT_WIRE_IPV4,
  FT_WIRE_OWN_MAC,  // The same, and the source MAC ends in the source address.
  FT_WIRE_TAGGED,
  FT_WIRE_IPV6,  // All three are the end of its source address.
};

// One packet of a trace, in network order.
struct ft_wire_packet {
  __be32 source;
  __be32 destination;
  __be16 source_port;
  __be16 destination_port;
  __u16 checksum;  // The IP header's.
  __u8 protocol;
  __u8 padding;
};

struct ft_wire_config {
  __u32 trace_mask;
  __u8 first_hop;  // An ft_wire_mac.
  __u8 framing;
  __u8 want_edits;     // A frame that comes back as it left is wrong.
  __u8 want_hop;       // So is one whose TTL is not one less.
  __u8 echo;           // Each lap also goes straight back to the sink.
  __be16 want_tunnel;  // Unless it is zero, the UDP port in the outer headers that frames need.

  // The sink sends each packet of the trace only once, and checks its NAT.
  __u8 once;
  __u8 back_ends;        // If not zero, the destination must be one of so many addresses,
  __u32 first_back_end;  // from this one on. In host order.
  __be32 want_source;    // If not zero.
};

// The sink's state on one processor.
struct ft_wire_sink {
  __u64 first;      // The place in the trace for the first lap.
  __u64 laps;       // Frames sent round again.
  __u64 goal;       // A number of laps,
  __u64 goal_at;    // and when they were done.
  __u64 collected;  // Frames taken out while the loop was open.
  __u64 wrong;

  // With `echo`: the kernel's polls of other devices than the sink's.
  __u64 poll_began;
  __u64 laps_at_poll;
  __u64 polled;  // Frames.
  __u64 poll_nanos;

  // With `once`.
  __u64 next;     // The places in the trace that this processor has claimed,
  __u64 claimed;  // up to this one.
  __u64 sent;
  __u64 began_at;
  __u64 ended_at;
  __u64 back_ends;  // A bit for each that a packet was for.
};

// Gives a frame the packet's addresses and ports.
static inline __attribute__((always_inline)) void ft_wire_stamp(__u8* frame,
                                                                const struct ft_wire_packet* packet,
                                                                __u8 first_hop, __u8 framing) {
  frame[1] = frame[2] = frame[3] = frame[4] = 0;
  frame[5] = first_hop;
  if (framing == FT_WIRE_OWN_MAC) __builtin_memcpy(frame + 8, &packet->source, 4);
  __u8* ip = frame + (framing == FT_WIRE_TAGGED ? 18 : 14);
  __builtin_memcpy(ip + 12, packet, 12);
  if (framing == FT_WIRE_IPV6) return;
  ip[8] = FT_WIRE_TTL;
  ip[9] = packet->protocol;
  __builtin_memcpy(ip + 10, &packet->checksum, 2);
}

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_TOOLS_BENCH_WIRE_LAYOUT_H_
