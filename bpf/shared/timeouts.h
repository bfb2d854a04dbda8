// How long a connection is kept without a packet. The defaults are Linux's.

#ifndef FLOWTIER_BPF_SHARED_TIMEOUTS_H_
#define FLOWTIER_BPF_SHARED_TIMEOUTS_H_

#include "bpf/shared/context.h"

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

FT_INLINE struct ft_zone* ft_zone_at(const struct ft_context* context, __u16 zone) {
  union ft_row* row = ft_row_at(context, FT_FIRST_ZONE_ROW + zone / FT_ROW_ZONES);
  return row ? &row->zones[ft_below(zone % FT_ROW_ZONES, FT_ROW_ZONES)] : 0;
}

FT_INLINE __u16 ft_zone_of(const struct ft_connection* connection) {
  return ft_first_word_of(connection).zone;
}

FT_INLINE enum ft_phase ft_phase_of(__u64 status) {
  const enum ft_state state = ft_state_of(status);
  if (state == FT_ICMP) return FT_ICMP_QUERY;
  if (state >= FT_UDP) return status & FT_REPLIED ? FT_UDP_REPLIED : FT_UDP_UNREPLIED;
  if (state >= FT_LAST_ACK) return FT_TCP_CLOSED;
  if (state >= FT_FIN_WAIT) return FT_TCP_CLOSING;
  return state == FT_ESTABLISHED && status & FT_REPLIED ? FT_TCP_ESTABLISHED : FT_TCP_OPENING;
}

enum {
  FT_SHORTEST_DEFAULT_TIMEOUT = 10,
  FT_UNACKNOWLEDGED_TIMEOUT = 300,
};

FT_INLINE __u32 ft_default_timeout(__u64 status) {
  switch (ft_state_of(status)) {
    case FT_ESTABLISHED:
      return status & FT_REPLIED ? 5 * 24 * 3600 : FT_UNACKNOWLEDGED_TIMEOUT;
    case FT_SYN_RECEIVED:
    case FT_CLOSE_WAIT:
      return 60;
    case FT_LAST_ACK:
    case FT_ICMP:
      return 30;
    case FT_RESET:
      return FT_SHORTEST_DEFAULT_TIMEOUT;
    case FT_UDP:
      return status & FT_ASSURED ? 120 : 30;
    case FT_OTHER_PROTOCOL:
      return 600;
    default:
      return 120;
  }
}

// Of sequence numbers, which wrap.
FT_INLINE bool ft_after(__u32 a, __u32 b) { return (__s32)(b - a) < 0; }

// Whether silence means that the connection is dead. A sender goes on retransmitting for as long as
// it lives, and a RST that could not be checked is the last packet if it was right.
FT_INLINE bool ft_is_in_doubt(const struct ft_connection* connection, __u64 status) {
  const struct ft_peer* peers = connection->peers;
  if (ft_state_of(status) != FT_ESTABLISHED) return false;
  if (FT_LOAD(connection->stray.flags) == FT_RST) return true;
  if (status & (FT_OFFLOADED | FT_RELEARNING | FT_PICKED_UP)) return false;
  return ft_after(FT_LOAD(peers[0].end), FT_LOAD(peers[1].ack)) ||
         ft_after(FT_LOAD(peers[1].end), FT_LOAD(peers[0].ack));
}

// In seconds.
FT_PURE FT_FUNCTION __u32 ft_timeout(const struct ft_context* context,
                                     const struct ft_connection* connection, __u64 status) {
  const struct ft_zone* zone =
      context && connection ? ft_zone_at(context, ft_zone_of(connection)) : 0;
  if (!zone) return 0;
  __u32 seconds = FT_LOAD(zone->timeouts[ft_below(ft_phase_of(status), FT_PHASES + 1)]);
  if (!seconds) seconds = ft_default_timeout(status);
  if (seconds > FT_UNACKNOWLEDGED_TIMEOUT && ft_is_in_doubt(connection, status)) {
    seconds = FT_UNACKNOWLEDGED_TIMEOUT;
  }
  return seconds;
}

// Only the daemon can tell of an offloaded one. No timeout is under a second, so a busy connection
// costs no look at its zone.
FT_INLINE bool ft_has_expired(const struct ft_context* context,
                              const struct ft_connection* connection, __u64 status) {
  const __s64 idle = ft_idle(status, context->now);
  return idle >= 1000 && !(status & FT_OFFLOADED) &&
         idle >= 1000LL * ft_timeout(context, connection, status);
}

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_BPF_SHARED_TIMEOUTS_H_
