// Bulk TCP from one lab namespace to another, over IPv4 or IPv6.

#ifndef FLOWTIER_TESTS_LAB_TCP_H_
#define FLOWTIER_TESTS_LAB_TCP_H_

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tests/lab/namespace.h"
#include "tools/os/wait.h"

namespace flowtier::lab {

struct TcpOptions {
  uint16_t port = 0;                     // The receiver's. Zero means any.
  absl::Duration stall = os::kPatience;  // Without progress for this long, it is DEADLINE_EXCEEDED.
  std::optional<int> sender_cpu;         // Unset means wherever the scheduler likes.
  std::optional<int> receiver_cpu;
  absl::Duration pause;  // After each 128 KB or less.
  std::stop_token stop;  // Ends the sending early.
};

struct TcpResult {
  uint64_t bytes = 0;      // Received.
  absl::Duration elapsed;  // From the connection's start to its last byte.
  uint32_t retransmits = 0;

  double gigabits_per_second() const {
    return static_cast<double>(bytes) * 8 / absl::ToDoubleNanoseconds(elapsed);
  }
};

// Sends `bytes` to `address`, which `to` must have, and checks each on arrival.
absl::StatusOr<TcpResult> TransferTcp(const Namespace& from, const Namespace& to,
                                      const std::string& address, uint64_t bytes,
                                      const TcpOptions& options = {});

// Sends as fast as it can for `duration`, and checks only how much arrived.
absl::StatusOr<TcpResult> StreamTcp(const Namespace& from, const Namespace& to,
                                    const std::string& address, absl::Duration duration,
                                    const TcpOptions& options = {});

// Sends one byte there and back, again and again for `duration`. Returns how long each took.
absl::StatusOr<std::vector<absl::Duration>> PingTcp(const Namespace& from, const Namespace& to,
                                                    const std::string& address,
                                                    absl::Duration duration);

}  // namespace flowtier::lab

#endif  // FLOWTIER_TESTS_LAB_TCP_H_
