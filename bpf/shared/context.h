// ft_context: all that is known of one packet on its way through the stages of a pipeline.
//
// Going through the stages changes neither the packet nor its connections. What the tracker would
// change is noted here, and done by ft_confirm once the packet is sure to be handled. So a tier
// that lacks the flow for some stage leaves no trace, and the next tier starts afresh.

#ifndef FLOWTIER_BPF_SHARED_CONTEXT_H_
#define FLOWTIER_BPF_SHARED_CONTEXT_H_

#include "bpf/layout.h"
#include "bpf/shared/connection.h"

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

enum {
  FT_MAX_STAGES = 16,              // With the first, which is the packet's arrival.
  FT_MAX_TRACKED = FT_MAX_STAGES,  // Connections of one packet.
};

enum { FT_TCP = 6, FT_UDP_PROTOCOL = 17, FT_SCTP = 132, FT_ICMPV4 = 1, FT_ICMPV6 = 58 };
enum { FT_FIN = 0x01, FT_SYN = 0x02, FT_RST = 0x04, FT_ACK = 0x10, FT_URG = 0x20 };
enum { FT_TRACKED_FLAGS = FT_FIN | FT_SYN | FT_RST | FT_ACK | FT_URG };

// The bits of the ct_state field, and above those why a commit is refused.
enum ft_ct_state {
  FT_CT_NEW = 0x01,
  FT_CT_ESTABLISHED = 0x02,
  FT_CT_RELATED = 0x04,
  FT_CT_REPLY = 0x08,
  FT_CT_INVALID = 0x10,
  FT_CT_TRACKED = 0x20,
  FT_CT_SOURCE_NAT = 0x40,
  FT_CT_DESTINATION_NAT = 0x80,
  FT_CT_NAT = FT_CT_SOURCE_NAT | FT_CT_DESTINATION_NAT,
  FT_CT_TABLE_FULL = 0x100,
  FT_CT_ZONE_LIMIT = 0x200,
  FT_CT_NAT_EXHAUSTED = 0x400,
  FT_CT_REFUSED = FT_CT_TABLE_FULL | FT_CT_ZONE_LIMIT | FT_CT_NAT_EXHAUSTED,
};

// What a packet can be to a connection.
enum ft_role {
  FT_ANY_PACKET,
  FT_ICMP_REQUEST,
  FT_ICMP_REPLY,
  FT_UNTRACKABLE,
  FT_ICMP_ERROR,  // Only the daemon finds the tuples of these two.
  FT_FRAGMENT,
};

enum { FT_NO_SCALE = 0xff, FT_TCP_OPTION_BYTES = 40 };

// A TCP header, in host order.
struct ft_segment {
  __u32 seq;
  __u32 ack;
  __u32 end;  // After its data, and its SYN or FIN.
  __u16 window;
  __u8 flags;
  __u8 scale;  // Of a SYN.
};

enum ft_nat_side { FT_NO_NAT, FT_EXISTING_NAT, FT_NEW_SOURCE_NAT, FT_NEW_DESTINATION_NAT };

struct ft_nat {
  __u64 first_address[2];  // The high half and the low. An IPv4 address is in the low.
  __u64 more_addresses;    // After the first.
  __u16 first_port;        // Zero if there is no range.
  __u16 more_ports;
  __u8 side;
  __u8 has_addresses;
  __u8 random;
  __u8 unused;
};

// A `ct` action.
struct ft_ct {
  struct ft_nat nat;
  struct ft_marks marks;
  struct ft_marks marks_mask;
  __u16 zone;
  __u8 commit;
  __u8 force;
  __u8 sets_marks;
  __u8 translated;  // The packet has been through this zone's NAT already.
  __u8 unused[2];
};

// What a stage has found.
struct ft_result {
  struct ft_tuple tuple;  // As it leaves the packet.
  struct ft_marks marks;
  __u32 hash;     // A select group's.
  __u16 outcome;  // An ft_ct_state, or the index of a bucket.
  __u16 tracked;  // Which ft_tracked, unless the packet is invalid.
};

// What a packet is to do to a TCP connection.
enum ft_tcp_effect {
  FT_NO_EFFECT,
  FT_ADVANCE,  // It is within the windows, and moves them.
  FT_RESTART,  // Its sender's numbers start from it.
  FT_RESYNC,   // It answers the stray SYN, so both ends' do.
  FT_MOVE_ON,  // It says nothing of the windows.
  FT_OVERRUN,  // It is a little beyond the window, and the receiver may well take it. The effects
               // up to here renew the connection.
  FT_NOTE_STRAY,
  FT_FORGET_STRAY,
};

enum ft_tracked_flag {
  FT_FRESH = 1,      // It has no entry yet,
  FT_COMMITTED = 2,  // and is to get one.
  FT_MARKED = 4,     // Its marks have changed.
};

// A connection of the packet. All of the packet's `ct` actions in that zone share this, so it
// moves the connection along only once.
struct ft_tracked {
  struct ft_tuple before;  // The packet's own.
  struct ft_tuple after;   // With the connection's NAT.
  struct ft_marks marks;
  __u64 status;  // The entry's, as it was found.
  __u32 link;    // To the entry. For a fresh connection, to one that it replaces, or zero.
  __u32 opened;  // The entry that a fresh one has been given.
  __u8 ct_state;
  __u8 next;    // The connection's ft_state after the packet.
  __u8 effect;  // An ft_tcp_effect.
  __u8 flags;
};

// The search for a NAT binding.
struct ft_binding {
  struct ft_nat nat;
  struct ft_tuple reply;
  struct ft_tuple closed;  // The first that only a closed connection has.
  __u64 host;
  __u32 tries_each;  // For each address.
  __u32 offset;      // Of the latest port, within the range.
  __u32 replaced;    // An entry.
  __be16 own_port;
  __u8 own_port_first;
  __u8 found;
  __u8 found_closed;
};

// The search for a select group's bucket.
struct ft_choice {
  __u64 hash;
  __u64 lot;
  __u32 next;  // In BPF, where the buckets go on.
  __u16 weight;
  __u16 bucket;
};

struct ft_context {
#ifndef __bpf__
  union ft_row* rows;
  const struct ft_table_shape* shape;
#endif

  // These last from one packet to the next.
  __u64 now;  // In ms.
  __u64 jiffies;
  __u32 hand;  // One less than the entry at which the search for room goes on.
  __u32 jumps;
  __u32 openings;  // In BPF, how many in a row of the packets that might have opened one did so.

  __u32 packets;  // A buffer at the tc hook may be many.
  __u32 bytes;
  __u8 role;
  __u8 unchecked;  // Its sequence numbers are unknown, as in a question to `explain`.
  __u8 partial;    // It is a first fragment, so the end of its data is unknown.
  __u8 dry_run;    // It will not be confirmed, and so evicts nothing.
  __u8 attempt;    // How often it has lost a race to insert.
  __u8 tracked_count;
  __u8 commits;            // How many of those are to be inserted.
  __u8 has_evicted;        // So it has a right to room, even if another processor takes that.
  __u8 changes_offloaded;  // It makes a connection's flower flows wrong.
  __u8 presumes_new;       // The index is not searched, and must be before the packet is confirmed.
  __u8 reports_heavy;
  __u8 heavy;  // Some connection deserves flows in flower.
  struct ft_segment segment;

  struct ft_key arrived;
  struct ft_key key;  // For the lookup of the latest stage.
  struct ft_result results[FT_MAX_STAGES];
  struct ft_tracked tracked[FT_MAX_TRACKED];

  // Working space, which the BPF stack is too small for.
  __u8 options[72];  // A SYN's. The rest is for the verifier.
  __u32 option_at;   // In a register, the verifier would follow each value that it may have.
  struct ft_connection fresh;
  struct ft_tuple fresh_tuples[2];
  __u64 fresh_hashes[2];
  __u64 inserting;
  __u16 evicting_for;  // A zone.
  struct ft_binding binding;
  struct ft_choice choice;

  // For BPF alone.
  __u64 hits[FT_MAX_STAGES];  // The flow of each stage after the first, or a whole table's two.
  __u64 hashes[2 * FT_MAX_TRACKED];  // Of its connections' tuples.
  __u32 hit_count;
  __u32 generation;   // That whole table's.
  __u32 last_table;   // The flows of the last packet's port.
  __u32 withdrawals;  // Their count, from before the first lookup.
  __u8 split_flags;   // Those of its TCP flags that not all of its packets will have.
};

// Each side has its own way to the table. A row is null if there is no table. Buckets are numbered
// as if all rows had them.
#ifdef __bpf__
FT_INLINE union ft_row* ft_row_at(const struct ft_context* context, __u32 row);
FT_INLINE __u32* ft_bucket_at(const struct ft_context* context, __u32 bucket);
FT_INLINE const struct ft_table_shape* ft_shape(const struct ft_context* context);
#else
FT_INLINE ft_row* ft_row_at(const ft_context* context, __u32 row) {
  return context->rows != nullptr ? context->rows + row : nullptr;
}
FT_INLINE __u32* ft_bucket_at(const ft_context* context, __u32 bucket) {
  ft_row* row = ft_row_at(context, bucket / FT_ROW_BUCKETS);
  return row != nullptr ? row->slots[bucket % FT_ROW_BUCKETS] : nullptr;
}
FT_INLINE const ft_table_shape* ft_shape(const ft_context* context) { return context->shape; }
#endif

FT_INLINE bool ft_has_ports(__u8 protocol) {
  return protocol == FT_TCP || protocol == FT_UDP_PROTOCOL || protocol == FT_SCTP;
}

FT_INLINE bool ft_is_icmp(const struct ft_tuple* tuple) {
  return tuple->protocol == (tuple->ipv6 ? FT_ICMPV6 : FT_ICMPV4);
}

FT_INLINE struct ft_result* ft_result_at(struct ft_context* context, __u32 stage) {
  return &context->results[ft_below(stage, FT_MAX_STAGES)];
}

FT_INLINE struct ft_tracked* ft_tracked_at(struct ft_context* context, __u32 index) {
  return &context->tracked[ft_below(index, FT_MAX_TRACKED)];
}

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_BPF_SHARED_CONTEXT_H_
