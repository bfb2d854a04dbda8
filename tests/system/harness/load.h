// A host sends some frames in turn, again and again, in the background. Nobody checks on them.

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_LOAD_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_LOAD_H_

#include <thread>
#include <vector>

#include "absl/time/clock.h"
#include "tests/system/harness/traffic.h"

namespace flowtier {

class Load {
 public:
  // A few thousand a second, until it is destroyed or two minutes have passed.
  Load(const Host& from, std::vector<Frame> frames)
      : thread_([&from, frames = std::move(frames)](const std::stop_token& stop) {
          const absl::Time end = absl::Now() + absl::Minutes(2);
          for (size_t next = 0; !stop.stop_requested() && absl::Now() < end;) {
            for (int i = 0; i < 10; ++i)
              from.socket().Send(frames[next++ % frames.size()]).IgnoreError();
            absl::SleepFor(absl::Milliseconds(Scaled(2, 10)));
          }
        }) {}

 private:
  std::jthread thread_;
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_LOAD_H_
