// BfdSession: one end of a BFD session in asynchronous mode (RFC 5880), without echoes or
// authentication. It is plain data, so that it can outlive the daemon in a mapped file.

#ifndef FLOWTIER_CONTROLLER_BFD_SESSION_H_
#define FLOWTIER_CONTROLLER_BFD_SESSION_H_

#include <cstdint>
#include <optional>

#include "absl/time/time.h"
#include "controller/bfd/packet.h"
#include "datapath/model/tunnel.h"

namespace flowtier {

struct BfdStatus {
  BfdState state = BfdState::kDown;
  BfdState remote_state = BfdState::kDown;
  BfdDiagnostic diagnostic = BfdDiagnostic::kNone;
  BfdDiagnostic remote_diagnostic = BfdDiagnostic::kNone;
  uint32_t flaps = 0;

  bool IsUp() const { return state == BfdState::kUp; }

  friend bool operator==(BfdStatus, BfdStatus) = default;
};

class BfdSession {
 public:
  // The discriminator must not be zero.
  BfdSession(uint32_t discriminator, BfdSpec spec)
      : discriminator_(discriminator), spec_(spec), agreed_(spec) {}

  const BfdStatus& Status() const { return status_; }

  void Configure(BfdSpec spec);

  // After a time in which nobody listened. The far end gets a whole detection time to be heard.
  void Resume(absl::Time now) { heard_ = next_send_ = now; }

  void Receive(const BfdPacket& packet, absl::Time now);

  // Notices silence, and returns the packet that is due, if any. `jitter` is from 0 to 1.
  std::optional<BfdPacket> Run(absl::Time now, double jitter);

  // When Run has something to do.
  absl::Time Due() const;

 private:
  absl::Time Deadline() const;
  void Enter(BfdState state, BfdDiagnostic diagnostic);

  uint32_t discriminator_;
  BfdSpec spec_;
  BfdSpec agreed_;  // The far end may still go by this one until it has answered a poll.
  BfdStatus status_;
  BfdPacket remote_ = {.min_rx_us = 1};  // The last that it has heard.
  bool polling_ = false;
  bool owes_final_ = false;
  absl::Time heard_;
  absl::Time next_send_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_BFD_SESSION_H_
