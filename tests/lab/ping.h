// ICMP and ICMPv6 echo, without the ping program.

#ifndef FLOWTIER_TESTS_LAB_PING_H_
#define FLOWTIER_TESTS_LAB_PING_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tests/lab/namespace.h"
#include "tools/os/wait.h"

namespace flowtier::lab {

struct PingOptions {
  int count = 1;
  size_t payload_bytes = 56;
  absl::Duration interval;                 // Between a reply and the next request.
  absl::Duration timeout = os::kPatience;  // For each reply.
};

// Returns each round-trip time. The first request that gets no intact reply ends it, with
// DEADLINE_EXCEEDED.
absl::StatusOr<std::vector<absl::Duration>> Ping(const Namespace& from, const std::string& address,
                                                 const PingOptions& options = {});

}  // namespace flowtier::lab

#endif  // FLOWTIER_TESTS_LAB_PING_H_
