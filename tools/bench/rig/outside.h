// Outside: devices of the caller's, with a generator or a virtual machine at their far ends. They
// are moved into the switch's namespace, so that no subject can reach any other device.

#ifndef FLOWTIER_TOOLS_BENCH_RIG_OUTSIDE_H_
#define FLOWTIER_TOOLS_BENCH_RIG_OUTSIDE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tests/lab/device_loan.h"

namespace flowtier::bench {

class Outside {
 public:
  struct Counts {
    uint32_t received = 0;  // By the first device, whether or not its ring had room.
    uint32_t sent = 0;      // By the second.
  };

  // Fails unless each is unused and has so many receive queues. Changes nothing.
  static absl::Status Check(const std::vector<std::string>& devices, int queues);

  // Returns once they are up and have carrier. `ns` must outlive it.
  static absl::StatusOr<std::unique_ptr<Outside>> Borrow(const std::vector<std::string>& devices,
                                                         const lab::Namespace& ns);
  // Gives them back, down.
  ~Outside();

  absl::StatusOr<Counts> Read() const;

 private:
  explicit Outside(const lab::Namespace& ns) : ns_(ns) {}

  const lab::Namespace& ns_;
  lab::DeviceLoan loan_;
  std::vector<std::string> borrowed_;
};

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RIG_OUTSIDE_H_
