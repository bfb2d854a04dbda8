#include "datapath/conntrack/connection.h"

namespace flowtier {

bool Progress::IsSane(uint16_t flags) {
  if ((flags & kTcpSyn) != 0) return (flags & (kTcpRst | kTcpFin)) == 0;
  return (flags & kTcpAck) != 0 || (flags & (kTcpRst | kTcpFin)) == kTcpRst;
}

// Anybody who knows the ports can forge a RST, so one only shortens the timeout, and is forgotten
// once both ends have gone on talking.
Progress Progress::After(uint8_t protocol, uint16_t flags, bool reply) const {
  const uint8_t direction = reply ? 2 : 1;
  Progress next = *this;
  next.repeated = 1;
  next.replied |= reply;
  if (protocol != IPPROTO_TCP) {
    next.assured = next.replied;
  } else if ((flags & kTcpRst) != 0) {
    next.reset = 1;
    next.heard = 0;
  } else {
    next.assured |= replied && !reply && (flags & kTcpSyn) == 0;
    if ((flags & kTcpFin) != 0) next.fins |= direction;
    if (reset) next.heard |= direction;
    if (next.heard == kBothWays) next.reset = next.heard = 0;
  }
  return next;
}

Phase Connection::GetPhase() const {
  using enum Phase;
  if (tuples[0].IsIcmp()) return kIcmp;
  if (tuples[0].protocol != IPPROTO_TCP) return progress.replied ? kUdpReplied : kUdpUnreplied;
  if (progress.Closed()) return kTcpClosed;
  if (!progress.assured) return kTcpOpening;
  return progress.fins != 0 ? kTcpClosing : kTcpEstablished;
}

}  // namespace flowtier
