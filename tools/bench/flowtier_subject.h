// Turns a subject that measures traffic into one that also knows the daemon under it.

#ifndef FLOWTIER_TOOLS_BENCH_FLOWTIER_SUBJECT_H_
#define FLOWTIER_TOOLS_BENCH_FLOWTIER_SUBJECT_H_

#include <functional>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "datapath/status_macros.h"
#include "tools/bench/comparison.h"
#include "tools/lab/switch.h"

namespace flowtier::bench {

class FlowtierSubject : public Subject {
 public:
  // Runs before every measurement.
  using WarmUp = std::function<absl::Status(Subject& traffic, lab::Switch& sw)>;

  FlowtierSubject(std::unique_ptr<Subject> traffic, lab::Switch sw, WarmUp warm_up = nullptr)
      : traffic_(std::move(traffic)), switch_(std::move(sw)), warm_up_(std::move(warm_up)) {}

  absl::StatusOr<Sample> Measure(absl::Duration duration) override {
    absl::StatusOr<Sample> sample = MeasureByTier(duration);
    RETURN_IF_ERROR(switch_.WithLog(sample.status()));
    return sample;
  }

 private:
  absl::StatusOr<Sample> MeasureByTier(absl::Duration duration) {
    if (warm_up_) RETURN_IF_ERROR(warm_up_(*traffic_, switch_));
    ASSIGN_OR_RETURN(const lab::TierPackets before, switch_.Packets());
    ASSIGN_OR_RETURN(Sample sample, traffic_->Measure(duration));
    ASSIGN_OR_RETURN(const lab::TierPackets after, switch_.Packets());
    sample.tiers = after - before;
    return sample;
  }

  std::unique_ptr<Subject> traffic_;
  lab::Switch switch_;
  WarmUp warm_up_;
};

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_FLOWTIER_SUBJECT_H_
