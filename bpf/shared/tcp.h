// TCP's states and windows, as seen from between the two ends. The verdicts are those of Linux's
// tracker, but for the differences that docs/connections.md lists.
//
// The windows follow Guido van Rooij, "Real Stateful TCP Packet Filtering in IP Filter" (2001).

#ifndef FLOWTIER_BPF_SHARED_TCP_H_
#define FLOWTIER_BPF_SHARED_TCP_H_

#include "bpf/shared/context.h"
#include "bpf/shared/timeouts.h"

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

enum {
  FT_MAX_SCALE = 14,
  FT_LEAST_ACK_LAG = 66000,  // How far behind an ACK may be, however small its sender's window.
  FT_SYN_RETRY_TICKS = 7,    // A client repeats a SYN after a second.
};

// The window scale among the first `bytes` of the context's `options`, or FT_NO_SCALE.
FT_FUNCTION int ft_find_scale(struct ft_context* context, __u32 bytes) {
  enum { FT_OPTION_END, FT_OPTION_NOP, FT_OPTION_SCALE = 3 };
  if (!context) return FT_NO_SCALE;
  context->option_at = 0;
  FT_ROLLED for (int i = 0; i < FT_TCP_OPTION_BYTES; i++) {
    const __u32 at = FT_LOAD(context->option_at);
    const __u8* option = &context->options[ft_below(at, 64)];
    if (at + 3 > bytes || option[0] == FT_OPTION_END ||
        (option[0] != FT_OPTION_NOP && option[1] < 2))
      break;
    if (option[0] == FT_OPTION_SCALE && option[1] == 3) {
      return option[2] < FT_MAX_SCALE ? option[2] : (int)FT_MAX_SCALE;
    }
    context->option_at = at + (option[0] == FT_OPTION_NOP ? 1 : option[1]);
  }
  return FT_NO_SCALE;
}

// From the first 16 bytes of a header, of a segment that is `bytes` long. Returns how many bytes of
// options the caller should find the scale in.
FT_INLINE __u32 ft_read_segment(struct ft_segment* segment, const __be32* header, __u32 bytes) {
  const __u32 word = FT_SWAP32(header[3]);
  const __u32 header_bytes = word >> 28 << 2;
  const __u8 flags = word >> 16 & FT_TRACKED_FLAGS;
  const __u32 seq = FT_SWAP32(header[1]);
  segment->seq = seq;
  segment->ack = FT_SWAP32(header[2]);
  segment->end = seq + bytes - header_bytes + (flags & FT_FIN) + (flags >> 1 & 1);
  segment->window = word;
  segment->flags = flags;
  segment->scale = FT_NO_SCALE;
  return flags & FT_SYN ? header_bytes - FT_TCP_HEADER_BYTES : 0;
}

FT_INLINE bool ft_are_sane(__u8 flags) {
  const __u64 sane = 1ULL << FT_SYN | 1ULL << (FT_SYN | FT_URG) | 1ULL << (FT_SYN | FT_ACK) |
                     1ULL << FT_RST | 1ULL << (FT_RST | FT_ACK) | 1ULL << FT_ACK |
                     1ULL << (FT_ACK | FT_URG) | 1ULL << (FT_FIN | FT_ACK) |
                     1ULL << (FT_FIN | FT_ACK | FT_URG);
  return sane >> (flags & 63) & 1;
}

// The state of the connection that the segment would begin, or FT_FREE if it cannot.
FT_INLINE enum ft_state ft_first_tcp_state(__u8 flags) {
  flags &= ~FT_URG;
  return flags == FT_SYN ? FT_SYN_SENT : flags == FT_ACK ? FT_ESTABLISHED : FT_FREE;
}

// Whether the segment begins a new connection with the tuple of one that has closed.
FT_INLINE bool ft_reopens(__u64 status, bool reply, __u8 flags) {
  if ((flags & (FT_SYN | FT_ACK)) != FT_SYN) return false;
  return ft_state_of(status) == FT_TIME_WAIT || (ft_state_of(status) == FT_RESET && !reply);
}

// A segment, and the connection that it is for.
struct ft_exchange {
  const struct ft_segment* segment;
  struct ft_peer* sender;
  struct ft_peer* receiver;
  struct ft_stray* stray;
  __u64 status;
  bool reply;
};

FT_INLINE struct ft_exchange ft_exchange_of(const struct ft_context* context,
                                            struct ft_connection* connection, __u64 status,
                                            bool reply) {
  const struct ft_exchange exchange = {&context->segment,
                                       &connection->peers[ft_below(reply, 2)],
                                       &connection->peers[ft_below(!reply, 2)],
                                       &connection->stray,
                                       status,
                                       reply};
  return exchange;
}

// Some stacks set the flag in a RST, and leave the number zero.
FT_INLINE bool ft_acknowledges(const struct ft_segment* segment) {
  return segment->flags & FT_ACK && (segment->ack || !(segment->flags & FT_RST));
}

// ---- Judging a segment, which changes nothing --------------------------------------------------

// Each function here returns an ft_tcp_effect, with some of these.
static const int FT_EFFECT = 0xf;
static const int FT_NEXT_SHIFT = 4;  // The state that it leads to, if that is another.
static const int FT_IS_INVALID = 0x100;

// Whether the windows have always been checked. Otherwise anybody could have sent a FIN.
FT_INLINE bool ft_is_sure(__u64 status) {
  return !(status & (FT_OFFLOADED | FT_RELEARNING | FT_RELEARNED | FT_PICKED_UP));
}

// Within the windows it leads to the state `next`. One that is only stale passes, and changes
// nothing: it may be a late copy, which the receiver must see to answer.
FT_INLINE int ft_judge_window(const struct ft_exchange* it, enum ft_state next) {
  const struct ft_segment* segment = it->segment;
  const enum ft_state state = ft_state_of(it->status);
  const int leads = next << FT_NEXT_SHIFT;
  const __u32 sent = FT_LOAD(it->sender->end);
  const __u32 received = FT_LOAD(it->receiver->end);
  const __u32 own_window = FT_LOAD(it->sender->max_window);
  const __u32 window = FT_LOAD(it->receiver->max_window);
  const bool restarts = !own_window || (segment->flags & FT_SYN && ft_after(segment->end, sent));

  const __u32 ack = ft_acknowledges(segment) ? segment->ack : received;
  const __u32 lag = own_window > FT_LEAST_ACK_LAG ? own_window : (__u32)FT_LEAST_ACK_LAG;
  const bool ack_ahead = ft_after(ack, received);
  const bool ack_stale = ft_after(received - lag, ack);
  const bool any_seq =
      restarts || (state == FT_SYN_SENT && segment->flags & FT_RST && !segment->seq);
  const __u32 limit = FT_LOAD(it->receiver->limit);
  const bool ahead = !any_seq && ft_after(segment->seq, limit);
  const bool stale = !any_seq && window && ft_after(sent - window, segment->end);

  if (!(ack_ahead || ack_stale || ahead || stale)) {
    return leads | (restarts ? FT_RESTART : FT_ADVANCE);
  }
  if (it->status & (FT_OFFLOADED | FT_RELEARNING | FT_PICKED_UP)) return leads | FT_RESTART;
  if (ack_ahead) {
    const bool unseen = it->status & FT_RELEARNED && !ft_after(ack, FT_LOAD(it->sender->limit));
    return unseen && !ahead && !stale ? leads | FT_RESTART : FT_IS_INVALID;
  }
  if (ahead) {
    return !ack_stale && !stale && segment->end - limit < window ? (int)FT_OVERRUN : FT_IS_INVALID;
  }
  // Nobody who has seen the SYN-ACK sends that.
  if (ack_stale && state == FT_SYN_RECEIVED && !it->reply) return FT_IS_INVALID;
  return FT_NO_EFFECT;
}

FT_INLINE bool ft_answers_stray_syn(const struct ft_exchange* it) {
  return it->reply && FT_LOAD(it->stray->flags) == FT_SYN &&
         FT_LOAD(it->stray->number) == it->segment->ack;
}

FT_INLINE int ft_judge_syn(const struct ft_exchange* it, __u16 tick) {
  const enum ft_state state = ft_state_of(it->status);
  const bool opening = state == FT_SYN_SENT || state == FT_BOTH_SYNS_SENT;
  if (it->segment->flags & FT_ACK) {
    if (it->reply ? opening : state == FT_BOTH_SYNS_SENT || state == FT_SYN_RECEIVED) {
      return ft_judge_window(it, FT_SYN_RECEIVED);
    }
    if (!it->reply) return FT_IS_INVALID;
    const bool resyncs = ft_answers_stray_syn(it) && !ft_is_closed(it->status);
    return resyncs ? FT_SYN_RECEIVED << FT_NEXT_SHIFT | FT_RESYNC : FT_NO_EFFECT;
  }
  if (opening) return ft_judge_window(it, it->reply ? FT_BOTH_SYNS_SENT : state);
  if (it->reply) return FT_IS_INVALID;
  if (state != FT_ESTABLISHED) return FT_NOTE_STRAY;

  // A client that has lost its state must be able to come back, and shows that by trying again.
  if (FT_LOAD(it->stray->flags) != FT_SYN || FT_LOAD(it->stray->number) != it->segment->end) {
    return FT_IS_INVALID | FT_NOTE_STRAY;
  }
  // The daemon's clock may be a tick ahead of the programs'.
  const __u16 ticks = tick + 1 - FT_LOAD(it->stray->tick);
  return ticks > FT_SYN_RETRY_TICKS ? (int)FT_NO_EFFECT : FT_IS_INVALID;
}

// Only the exact number ends an established connection. Any other within the window passes, so that
// the receiver can challenge it (RFC 5961).
FT_INLINE int ft_judge_reset(const struct ft_exchange* it) {
  const enum ft_state state = ft_state_of(it->status);
  const int resets = FT_RESET << FT_NEXT_SHIFT | FT_MOVE_ON;
  const __u32 seq = it->segment->seq;
  const __u8 stray = FT_LOAD(it->stray->flags);
  const bool established = state >= FT_ESTABLISHED && it->status & FT_ASSURED;
  if (state >= (ft_is_sure(it->status) ? FT_FIN_WAIT : FT_LAST_ACK)) return resets;
  if (ft_answers_stray_syn(it)) return resets;
  if (stray == FT_ACK && !it->reply && seq == FT_LOAD(it->stray->number)) return resets;
  if (established && it->status & FT_OFFLOADED) return FT_NOTE_STRAY;
  if (established && it->status & FT_RELEARNING) return FT_NO_EFFECT;

  if (FT_LOAD(it->receiver->flags) & FT_HAS_ACKED && (established || seq)) {
    const __u32 expected = FT_LOAD(it->receiver->ack);
    if (ft_after(expected, seq)) return FT_IS_INVALID;
    const bool follows_data = !(it->status & FT_PICKED_UP) && seq == FT_LOAD(it->sender->end);
    if (established && seq != expected && !follows_data) {
      return ft_judge_window(it, state) & FT_IS_INVALID;
    }
  }
  return ft_judge_window(it, FT_RESET);
}

// Whether the sender goes on as it could not after its FIN, which must then have been forged.
FT_INLINE bool ft_belies_fin(const struct ft_exchange* it) {
  return !ft_is_sure(it->status) && FT_LOAD(it->sender->flags) & FT_HAS_SENT_FIN &&
         FT_LOAD(it->sender->end) - it->segment->end > FT_LOAD(it->receiver->max_window);
}

// For a segment without SYN or RST.
FT_INLINE int ft_judge_data(const struct ft_exchange* it) {
  const bool fin = it->segment->flags & FT_FIN;
  enum ft_state next = ft_state_of(it->status);
  if (next <= FT_BOTH_SYNS_SENT) return it->reply && !fin ? (int)FT_NOTE_STRAY : FT_IS_INVALID;
  if (fin) {
    if (next <= FT_ESTABLISHED) {
      next = FT_FIN_WAIT;
    } else if (next <= FT_CLOSE_WAIT && !(FT_LOAD(it->sender->flags) & FT_HAS_SENT_FIN)) {
      next = FT_LAST_ACK;
    }
  } else if (next == FT_SYN_RECEIVED) {
    if (!it->reply) next = FT_ESTABLISHED;
  } else if (next == FT_FIN_WAIT || next == FT_CLOSE_WAIT) {
    if (ft_belies_fin(it)) {
      const int judgement = ft_judge_window(it, FT_ESTABLISHED);
      return judgement >> FT_NEXT_SHIFT == FT_ESTABLISHED ? (judgement & ~FT_EFFECT) | FT_RESTART
                                                          : judgement;
    }
    next = FT_CLOSE_WAIT;
  } else if (next == FT_LAST_ACK) {
    // That would be the challenge to the SYN, and no answer to the FIN.
    if (it->reply && FT_LOAD(it->stray->flags) == FT_SYN) return FT_FORGET_STRAY;
    next = FT_TIME_WAIT;
  }
  return ft_judge_window(it, next);
}

FT_PURE FT_FUNCTION int ft_judge_segment(const struct ft_context* context,
                                         struct ft_connection* connection, __u64 status,
                                         int reply) {
  if (!context || !connection) return FT_IS_INVALID;
  const struct ft_exchange it = ft_exchange_of(context, connection, status, reply);
  if (context->segment.flags & FT_RST) return ft_judge_reset(&it);
  if (context->segment.flags & FT_SYN) return ft_judge_syn(&it, context->now >> FT_TICK_SHIFT);
  return ft_judge_data(&it);
}

// ---- Recording it ------------------------------------------------------------------------------

// One direction's packets may be on two processors at once, and the lower number must not win.
FT_INLINE void ft_raise(__u32* number, __u32 value) {
  enum { FT_MOST_TRIES = 3 };
  FT_ROLLED for (int i = 0; i < FT_MOST_TRIES; i++) {
    const __u32 before = FT_LOAD(*number);
    if (!ft_after(value, before) || FT_REPLACE(*number, before, value)) return;
  }
}

// Until the receiver says more, the sender may go as far as `limit`.
FT_INLINE void ft_restart_peer(struct ft_peer* sender, struct ft_peer* receiver, __u32 end,
                               __u32 limit) {
  FT_STORE(sender->end, end);
  FT_STORE(sender->max_window, 1);
  FT_STORE(sender->flags, FT_LOAD(sender->flags) & FT_OFFERS_SCALE);
  const bool has_said = limit != end && FT_LOAD(receiver->flags) & FT_HAS_ACKED;
  if (!has_said || ft_after(limit, FT_LOAD(receiver->limit))) FT_STORE(receiver->limit, limit);
}

FT_INLINE void ft_set_scale(struct ft_peer* peer, __u8 scale) {
  FT_STORE(peer->scale, scale == FT_NO_SCALE ? 0 : scale);
  FT_STORE(peer->flags, scale == FT_NO_SCALE ? 0 : FT_OFFERS_SCALE);
}

FT_INLINE void ft_advance(const struct ft_exchange* it) {
  const struct ft_segment* segment = it->segment;
  struct ft_peer* sender = it->sender;
  struct ft_peer* receiver = it->receiver;
  const __u8 flags = FT_LOAD(sender->flags);
  const bool scaled = FT_LOAD(receiver->flags) & FT_OFFERS_SCALE && !(segment->flags & FT_SYN);
  const __u32 window = (__u32)segment->window << (scaled ? FT_LOAD(sender->scale) & 15 : 0);
  if (window > FT_LOAD(sender->max_window)) FT_STORE(sender->max_window, window);
  ft_raise(&sender->end, segment->end);

  // Data beyond the window may have to be sent again, and must not look stale then.
  const __u32 limit = FT_LOAD(receiver->limit);
  const __u32 receivers_window = FT_LOAD(receiver->max_window);
  if (receivers_window && ft_after(segment->end, limit) && receivers_window < 1U << 30) {
    FT_STORE(receiver->max_window, receivers_window + (segment->end - limit));
  }

  __u8 more_flags = segment->flags & FT_FIN ? FT_HAS_SENT_FIN : 0;
  if (ft_acknowledges(segment)) {
    const __u32 edge = segment->ack + (window ? window : 1);  // A closed window may be probed.
    if (flags & FT_HAS_ACKED) {
      ft_raise(&sender->ack, segment->ack);
      ft_raise(&sender->limit, edge);
    } else {
      FT_STORE(sender->ack, segment->ack);
      FT_STORE(sender->limit, edge);
    }
    more_flags |= FT_HAS_ACKED;
  }
  if (more_flags & ~flags) FT_STORE(sender->flags, flags | more_flags);
}

// For every effect but FT_ADVANCE, which is the common one.
FT_FUNCTION int ft_record_segment(const struct ft_context* context,
                                  struct ft_connection* connection, int effect, int reply) {
  if (!context || !connection) return 0;
  const struct ft_exchange it = ft_exchange_of(context, connection, 0, reply);
  const struct ft_segment* segment = it.segment;
  const bool syn = segment->flags & FT_SYN;
  if (effect == FT_NOTE_STRAY) {
    FT_STORE(it.stray->number, syn ? segment->end : segment->ack);
    FT_STORE(it.stray->tick, (__u16)(context->now >> FT_TICK_SHIFT));
    FT_STORE(it.stray->scale, segment->scale);
    FT_STORE(it.stray->flags, syn ? FT_SYN : segment->flags & FT_RST ? FT_RST : FT_ACK);
    return 0;
  }
  if (effect == FT_OVERRUN) {
    FT_STORE(it.sender->end, segment->end);
    return 0;
  }
  if (effect == FT_RESYNC) {
    ft_set_scale(it.receiver, FT_LOAD(it.stray->scale));
    ft_restart_peer(it.receiver, it.sender, segment->ack, segment->ack);
    FT_STORE(it.receiver->max_window, 0xffff);  // The SYN's is not kept.
  }
  if (effect == FT_RESTART || effect == FT_RESYNC) {
    if (syn) ft_set_scale(it.sender, segment->scale);
    ft_restart_peer(it.sender, it.receiver, segment->end,
                    segment->end + (syn ? 0 : segment->window + 1));
    // In mid-stream, what it acknowledges has been sent, whether or not that was seen.
    if (!syn && ft_acknowledges(segment)) {
      if (!FT_LOAD(it.receiver->max_window)) FT_STORE(it.receiver->end, segment->ack);
      ft_raise(&it.receiver->end, segment->ack);
    }
    ft_advance(&it);
  }
  FT_STORE(it.stray->flags, 0);
  return 0;
}

// For a connection some of whose packets have not been seen. Its status must say FT_RELEARNING.
FT_INLINE void ft_forget_windows(struct ft_connection* connection) {
  for (int i = 0; i < 2; i++) {
    struct ft_peer* peer = &connection->peers[i];
    FT_STORE(peer->max_window, 0);
    FT_STORE(peer->flags, FT_LOAD(peer->flags) & ~FT_HAS_ACKED);
  }
}

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_BPF_SHARED_TCP_H_
