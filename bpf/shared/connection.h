// The layout of the connection table, which the BPF programs and the workers share, and which one
// daemon leaves to the next. Any change to it, or to its hash, takes a new FT_TABLE_VERSION and a
// migration in datapath/conntrack/migration.cc.
//
// The table is one array of rows:
//
//   header | zones | index | entries
//
// An entry is a connection. The index has two links to each, one for the tuple of each direction.

#ifndef FLOWTIER_BPF_SHARED_CONNECTION_H_
#define FLOWTIER_BPF_SHARED_CONNECTION_H_

#include "bpf/shared/portable.h"

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

enum { FT_TABLE_VERSION = 3 };  // Version 1 was a file, and 2 was never released.

enum { FT_SOURCE, FT_DESTINATION };

enum {
  FT_TUPLE_WORDS = 5,
  FT_HEAD_WORDS = 2,  // All that IPv4 fills.
  FT_TAIL_WORDS = FT_TUPLE_WORDS - FT_HEAD_WORDS,
};

// One direction of a connection. An ICMP request's ports are its identifier and its type, and its
// reply has the same two the other way round.
struct ft_tuple {
  union {
    __u64 words[FT_TUPLE_WORDS];
    struct {
      __be16 ports[2];  // By FT_SOURCE and FT_DESTINATION.
      __u16 zone;
      __u8 protocol;
      __u8 ipv6;
      __be32 addresses[4][2];  // Each word of the two addresses, side by side.
    };
  };
};

// An entry's status is one word, so that one compare-and-swap changes all of it:
//
//   | time of the last packet, in ms: 40 | generation: 12 | flags: 8 | state: 4 |
enum ft_state {
  FT_FREE,
  FT_INSERTING,  // These two belong to whoever has set them.
  FT_REMOVING,
  FT_SYN_SENT,
  FT_BOTH_SYNS_SENT,  // A simultaneous open.
  FT_SYN_RECEIVED,
  FT_ESTABLISHED,
  FT_FIN_WAIT,
  FT_CLOSE_WAIT,
  FT_LAST_ACK,
  FT_TIME_WAIT,
  FT_RESET,
  FT_UDP,
  FT_ICMP,
  FT_OTHER_PROTOCOL,
};

enum ft_status {
  FT_STATE = 0xf,
  FT_REPLIED = 1 << 4,
  FT_ASSURED = 1 << 5,     // TCP's handshake is complete, or replies have gone on for a while.
  FT_OFFLOADED = 1 << 6,   // flower has flows for it, whose packets the tracker does not see.
  FT_RELEARNING = 1 << 7,  // Its windows are not checked until its two ends agree again.
  FT_PICKED_UP = 1 << 8,   // Nor ever, since the scale was in a handshake that was not seen.
  FT_RELEARNED = 1 << 9,   // They are checked again, but may lack some of what was sent meanwhile.
  FT_LABELLED = 1 << 10,   // Its label is not zero, and so is worth a cache line.
  FT_NEXT_GENERATION = 1 << 12,
  FT_GENERATION = 0xfff << 12,  // Tells the entry's connections apart.
  FT_USED_SHIFT = 24,
};

enum ft_peer_flag { FT_OFFERS_SCALE = 1, FT_HAS_ACKED = 2, FT_HAS_SENT_FIN = 4 };

// What one end of a TCP connection has sent. After the handshake these numbers only rise, so they
// need no lock between them.
struct ft_peer {
  __u32 end;         // Of its data.
  __u32 ack;         // The highest.
  __u32 limit;       // The right edge of its window: how far the other end may send.
  __u32 max_window;  // Zero while nothing is known of this end.
  __u8 scale;
  __u8 flags;
  __u16 reported;  // The second in which this direction was last reported as heavy.
};

// A packet that did not fit the state or could not be checked, and that the next one may prove
// right.
struct ft_stray {
  __u32 number;  // The end of a SYN, or the acknowledgement number of an ACK.
  __u16 tick;
  __u8 flags;  // TCP's. Zero if there is none.
  __u8 scale;
};

enum {
  FT_TICK_SHIFT = 7,     // Times other than the status's are in ticks of 128 ms.
  FT_STREAM_TICKS = 16,  // What is still going after 2 s is more than a question and an answer.
};

// Packets and bytes, such that counting takes one atomic addition and only rarely a second.
struct ft_direction_counts {
  __u64 recent;   // | the low bits of the packets: 12 | bytes: 52 |
  __u64 packets;  // Rounded down to half the range of those bits, and perhaps one such step behind.
};

enum { FT_BYTES_BITS = 52, FT_PACKETS_STEP = 1 << (63 - FT_BYTES_BITS) };

FT_INLINE __u64 ft_packed_counts(__u64 packets, __u64 bytes) {
  return (packets << FT_BYTES_BITS) + bytes;
}

// Returns the low bits of the packets before.
FT_INLINE __u32 ft_add_counts(struct ft_direction_counts* counts, __u64 packets, __u64 bytes) {
  const __u32 before =
      __sync_fetch_and_add(&counts->recent, ft_packed_counts(packets, bytes)) >> FT_BYTES_BITS;
  const __u64 steps = (before % FT_PACKETS_STEP + packets) / FT_PACKETS_STEP;
  if (steps) __sync_fetch_and_add(&counts->packets, steps * FT_PACKETS_STEP);
  return before;
}

// Arrays of two are by direction: as the first packet came, and as replies come. NAT is what lies
// between the two tuples. An IPv4 packet needs only the first two cache lines of it.
struct ft_connection {
  __u64 status;
  __u64 heads[2][FT_HEAD_WORDS];
  __u32 mark;
  __u32 opened;
  struct ft_direction_counts counts[2];
  struct ft_peer peers[2];
  struct ft_stray stray;
  __u64 tails[2][FT_TAIL_WORDS];
  __u64 label[2];  // Big-endian.
};

// What a zone's timeouts go by. These are the values of Phase.
enum ft_phase {
  FT_TCP_OPENING,
  FT_TCP_ESTABLISHED,
  FT_TCP_CLOSING,
  FT_TCP_CLOSED,
  FT_UDP_UNREPLIED,
  FT_UDP_REPLIED,
  FT_ICMP_QUERY,
  FT_PHASES,
};

struct ft_zone {
  __u64 load;                     // The sum of its connections' ft_load_of.
  __u32 limit;                    // On the open ones. Zero is none.
  __u32 timeouts[FT_PHASES + 1];  // Seconds. Zero means the default.
};

// It never changes.
struct ft_table_shape {
  __u64 seeds[FT_TUPLE_WORDS];
  __u32 version;
  __u32 capacity;
  __u32 entries;  // More than that, so that a free one is soon found.
  __u32 index_rows;
  __u32 link_mask;  // A slot has a link in these bits, and some of the hash in the others.
  __u32 unused;
};

struct ft_table_header {
  struct ft_table_shape shape;
  __u64 size;  // Connections in the low half. The high half counts its changes.
  __u64 swept_at;
};

enum {
  FT_ROW_ZONES = 4,
  FT_ROW_BUCKETS = 5,
  FT_BUCKET_SLOTS = 16,  // A cache line.
  FT_FIRST_ZONE_ROW = 1,
  FT_FIRST_INDEX_ROW = FT_FIRST_ZONE_ROW + (1 << 16) / FT_ROW_ZONES,
};

// An entry's row also has a cache line for each direction, which is for bpf/exact_cache.h alone.
struct ft_connection_row {
  struct ft_connection connection;
  __u64 cached[2][8];
};

// A link is an entry's number, from 1, and then a bit for the direction. A free slot is zero.
union ft_row {
  struct ft_table_header header;
  struct ft_zone zones[FT_ROW_ZONES];
  __u32 slots[FT_ROW_BUCKETS][FT_BUCKET_SLOTS];
  struct ft_connection connection;
  struct ft_connection_row with_cache;
};

FT_INLINE __u32 ft_entry_row(const struct ft_table_shape* shape, __u32 entry) {
  return FT_FIRST_INDEX_ROW + shape->index_rows + entry - 1;
}

FT_INLINE __u32 ft_table_rows(const struct ft_table_shape* shape) {
  return ft_entry_row(shape, shape->entries) + 1;
}

FT_INLINE enum ft_state ft_state_of(__u64 status) { return (enum ft_state)(status & FT_STATE); }
FT_INLINE bool ft_is_connection(__u64 status) { return ft_state_of(status) > FT_REMOVING; }
FT_INLINE bool ft_is_closed(__u64 status) {
  return ft_state_of(status) == FT_TIME_WAIT || ft_state_of(status) == FT_RESET;
}

// TCP is answered once its handshake is complete.
FT_INLINE bool ft_is_answered(__u64 status) {
  return status & FT_ASSURED || (status & FT_REPLIED && ft_state_of(status) >= FT_UDP);
}

// Two counts in one word: the open connections, and those of them that are unanswered.
FT_INLINE __u64 ft_load_of(__u64 status) {
  return ft_is_closed(status) ? 0 : ft_is_answered(status) ? 1 : 1 + (1ULL << 32);
}
FT_INLINE __s32 ft_open_in(__u64 load) { return (__s32)load; }
FT_INLINE __s32 ft_unanswered_in(__u64 load) { return (__s32)(load >> 32); }

// Whether two readings of an entry's status are of the same connection.
FT_INLINE bool ft_is_still(__u64 now, __u64 before) {
  return !((now ^ before) & FT_GENERATION) && ft_is_connection(now);
}

// In ms. It may be below zero, since processors read the clock at different moments.
FT_INLINE __s64 ft_idle(__u64 status, __u64 now) {
  return (__s64)(now - (status >> FT_USED_SHIFT));
}

FT_INLINE __u64 ft_used_at(__u64 status, __u64 now) {
  return now << FT_USED_SHIFT | (status & ((1 << FT_USED_SHIFT) - 1));
}

// These two store the whole word, or the next load of that would have to wait.
FT_INLINE void ft_set_port(struct ft_tuple* tuple, int side, __be16 port) {
  struct ft_tuple first = {};
  first.words[0] = tuple->words[0];
  first.ports[side] = port;
  tuple->words[0] = first.words[0];
}

FT_INLINE void ft_set_zone(struct ft_tuple* tuple, __u16 zone) {
  struct ft_tuple first = {};
  first.words[0] = tuple->words[0];
  first.zone = zone;
  tuple->words[0] = first.words[0];
}

FT_INLINE void ft_reverse(const struct ft_tuple* tuple, struct ft_tuple* reversed) {
  union {
    __u64 word;
    __u32 halves[2];
  } first = {tuple->words[0]};
  first.halves[0] = first.halves[0] << 16 | first.halves[0] >> 16;
  reversed->words[0] = first.word;
  for (int i = 1; i < FT_TUPLE_WORDS; i++) {
    reversed->words[i] = tuple->words[i] << 32 | tuple->words[i] >> 32;
  }
}

FT_INLINE bool ft_same_tuple(const struct ft_tuple* a, const struct ft_tuple* b) {
  __u64 difference = 0;
  for (int i = 0; i < FT_TUPLE_WORDS; i++) {
    difference |= a->words[i] ^ b->words[i];
    FT_KEEP_ORDER(difference);
  }
  return !difference;
}

struct ft_marks {
  __u64 label[2];  // Big-endian.
  __u32 mark;
  __u32 unused;
};

FT_INLINE void ft_read_marks(const struct ft_connection* connection, __u64 status,
                             struct ft_marks* marks) {
  marks->mark = FT_LOAD(connection->mark);
  for (int i = 0; i < 2; i++)
    marks->label[i] = status & FT_LABELLED ? FT_LOAD(connection->label[i]) : 0;
}

FT_INLINE struct ft_tuple ft_first_word_of(const struct ft_connection* connection) {
  struct ft_tuple tuple = {};
  tuple.words[0] = FT_LOAD(connection->heads[0][0]);
  return tuple;
}

FT_INLINE void ft_read_tuple(const struct ft_connection* connection, bool reply, bool ipv6,
                             struct ft_tuple* tuple) {
  const __u64* head = connection->heads[ft_below(reply, 2)];
  const __u64* tail = connection->tails[ft_below(reply, 2)];
  for (int i = 0; i < FT_HEAD_WORDS; i++) tuple->words[i] = FT_LOAD(head[i]);
  for (int i = 0; i < FT_TAIL_WORDS; i++) {
    tuple->words[FT_HEAD_WORDS + i] = ipv6 ? FT_LOAD(tail[i]) : 0;
  }
}

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_BPF_SHARED_CONNECTION_H_
