#include "offload/bpf/base/grace_periods.h"

#include <bpf/bpf.h>

#include <functional>

namespace flowtier {

// The kernel waits for running programs whenever a map of maps is updated. membarrier(2) does the
// same, but is refused on machines with isolated, tickless CPUs.
absl::StatusOr<std::unique_ptr<GracePeriods>> GracePeriods::Create() {
  std::unique_ptr<GracePeriods> periods(new GracePeriods);
  periods->inner_map_ =
      Descriptor(bpf_map_create(BPF_MAP_TYPE_ARRAY, "ft_grace", 4, 4, 1, nullptr));
  const bpf_map_create_opts options = {
      .sz = sizeof(options), .inner_map_fd = static_cast<uint32_t>(periods->inner_map_.Get())};
  periods->outer_map_ =
      Descriptor(bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "ft_grace", 4, 4, 1, &options));
  if (!periods->outer_map_) return SystemError("create a BPF map of maps");
  periods->thread_ = std::jthread(std::bind_front(&GracePeriods::Run, periods.get()));
  return periods;
}

GracePeriods::Ticket GracePeriods::Request() {
  const MutexLock lock(mutex_);
  if (requested_ <= started_) wake_.notify_one();
  return requested_ = started_ + 1;
}

void GracePeriods::Run(const std::stop_token& stop) {
  const MutexLock lock(mutex_);
  while (wake_.wait(mutex_, stop, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return requested_ > finished_;
  }) && !stop.stop_requested()) {
    const Ticket ticket = started_ = requested_;
    mutex_.unlock();
    const uint32_t index = 0;
    const int inner = inner_map_.Get();
    if (bpf_map_update_elem(outer_map_.Get(), &index, &inner, BPF_ANY) == 0) finished_ = ticket;
    mutex_.lock();
  }
}

}  // namespace flowtier
