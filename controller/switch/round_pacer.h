// RoundPacer: spaces the placement rounds out while the switch is at rest.
//
// A round looks at every flow, which with 100,000 takes a thirtieth of the time between two. While
// no packet comes and nothing is written it finds nothing, so such rounds get a hundredth of the
// time. With a few thousand flows, that is still every one of them.

#ifndef FLOWTIER_CONTROLLER_SWITCH_ROUND_PACER_H_
#define FLOWTIER_CONTROLLER_SWITCH_ROUND_PACER_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/time/time.h"

namespace flowtier {

class RoundPacer {
 public:
  static constexpr absl::Duration kLongestPause = absl::Seconds(10);

  // Asked whenever a round would be due. `activity` changes with each packet and write, and is
  // unset if only a round could tell.
  bool Wants(std::optional<uint64_t> activity, absl::Time now) {
    const bool same = std::exchange(activity_, activity) == activity;
    if (!activity || !same) last_found_nothing_ = false;
    if (last_found_nothing_ && now < next_at_rest_) return false;
    last_found_nothing_ = activity && same;
    return true;
  }

  void Ran(absl::Time start, absl::Duration took) {
    next_at_rest_ = start + std::min(100 * took, kLongestPause);
    ++rounds_;
    last_round_ = took;
  }

  uint64_t Rounds() const { return rounds_; }
  absl::Duration LastRound() const { return last_round_; }

 private:
  std::optional<uint64_t> activity_;
  bool last_found_nothing_ = false;
  absl::Time next_at_rest_;
  uint64_t rounds_ = 0;
  absl::Duration last_round_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_ROUND_PACER_H_
