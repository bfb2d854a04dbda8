// Guest: a virtual machine or a container that sends each frame straight back, addressed to the
// sink. It reads and writes a frame at a time, as QEMU does without vhost.

#ifndef FLOWTIER_TOOLS_BENCH_RIG_GUEST_H_
#define FLOWTIER_TOOLS_BENCH_RIG_GUEST_H_

#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "datapath/base/posix.h"
#include "tests/lab/namespace.h"

namespace flowtier::bench {

class Guest {
 public:
  // The name of the switch's port.
  static constexpr const char* kPort = "guest";

  // Both have a thread on each of `cpus`.
  static absl::StatusOr<std::unique_ptr<Guest>> BehindTap(const lab::Namespace& switch_ns,
                                                          int queues, bool offloads,
                                                          const std::vector<int>& cpus);
  static absl::StatusOr<std::unique_ptr<Guest>> BehindVeth(const lab::Namespace& switch_ns,
                                                           int queues, bool for_xdp,
                                                           const std::vector<int>& cpus);
  ~Guest();

 private:
  Guest() = default;

  void Start(const std::vector<int>& cpus);
  void Run(const std::vector<int>& fds) const;

  std::optional<lab::Namespace> ns_;
  std::vector<Descriptor> queues_;
  size_t header_bytes_ = 0;  // Before each frame.
  Doorbell stop_;
  std::vector<std::jthread> threads_;
};

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RIG_GUEST_H_
