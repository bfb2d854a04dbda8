// Numbered frames from one host to another, sent in the background while a test changes things.
//
// Only a few are under way at a time, so a correct switch loses none however slow it is.

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_STREAM_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_STREAM_H_

#include <atomic>
#include <cstdint>
#include <future>
#include <vector>

#include "absl/status/statusor.h"
#include "tests/system/harness/traffic.h"

namespace flowtier {

class Stream {
 public:
  // The frames go to UDP ports 0 to `flows` - 1 in turn.
  Stream(const Host& from, const Host& to, uint16_t flows);
  ~Stream() { stopping_ = true; }

  // No frame with this number or a higher one has been sent yet.
  uint32_t next() const { return next_; }

  // Waits for the frames under way, and returns all that arrived. Fails if any is lost.
  std::vector<Frame> Stop();

 private:
  absl::StatusOr<std::vector<Frame>> Run(const Host& from, const Host& to, uint16_t flows);

  std::atomic<uint32_t> next_ = 0;
  std::atomic<bool> stopping_ = false;
  std::future<absl::StatusOr<std::vector<Frame>>> arrived_;
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_STREAM_H_
