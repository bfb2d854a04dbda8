// A running capture, which a thread of its own reads.

#ifndef FLOWTIER_TESTS_SYSTEM_CAPTURE_CAPTURE_H_
#define FLOWTIER_TESTS_SYSTEM_CAPTURE_CAPTURE_H_

#include <atomic>
#include <future>
#include <mutex>
#include <string>
#include <vector>

#include "tests/system/harness/fixture.h"

namespace flowtier {

// A frame as Capture::Take gives it.
std::string In(const Frame& frame);
std::string Out(const Frame& frame);

class Capture {
 public:
  // Returns once it is in force, or has failed.
  Capture(const Client& api, const std::string& port, const std::string& match = "",
          v1::CaptureRequest request = {});
  ~Capture() { stopping_ = true; }

  // All that has crossed the port since the last call.
  std::vector<v1::CapturedFrame> TakeFrames();
  std::vector<std::string> Take();
  uint64_t Lost() const { return lost_; }

  // Nothing is read while the result lives.
  std::unique_lock<std::mutex> Stall() { return std::unique_lock(mutex_); }

  // Waits for the daemon to end it.
  absl::Status Failure();

 private:
  bool Ended() const;

  std::mutex mutex_;
  std::vector<v1::CapturedFrame> frames_;
  std::atomic<uint64_t> lost_ = 0;
  std::atomic<int> empty_replies_ = 0;
  std::atomic<bool> stopping_ = false;
  std::future<absl::Status> call_;
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_CAPTURE_CAPTURE_H_
