#include "controller/switch/tunnel_paths.h"

#include <pthread.h>

#include <functional>
#include <utility>

#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"

namespace flowtier {

absl::StatusOr<std::unique_ptr<TunnelPaths>> TunnelPaths::Open(PathCache& cache) {
  ASSIGN_OR_RETURN(Routes for_new, Routes::Open());
  ASSIGN_OR_RETURN(Routes for_checks, Routes::Open());
  ASSIGN_OR_RETURN(auto monitor, RouteMonitor::Open());
  std::unique_ptr<TunnelPaths> self(
      new TunnelPaths(cache, std::move(for_new), std::move(for_checks), std::move(monitor)));
  cache.SetResolver([&paths = *self](const PathKey& key) {
    return paths.for_new_.Find(key, std::bind_front(&RouteMonitor::MacOf, paths.monitor_.get()));
  });
  self->thread_ = std::thread(&TunnelPaths::Follow, self.get());
  pthread_setname_np(self->thread_.native_handle(), "ft-paths");
  return self;
}

void TunnelPaths::Stop() {
  stop_.Ring();
  if (thread_.joinable()) thread_.join();
}

void TunnelPaths::Listen(bool any_tunnel) {
  if (listening_.exchange(any_tunnel) == any_tunnel) return;
  monitor_->Listen(any_tunnel);
  if (!any_tunnel) return;
  cache_.Clear();
  first_tunnel_.Ring();
  route_news_.Ring();
}

void TunnelPaths::Follow() {
  constexpr absl::Duration kPeriod = absl::Milliseconds(500);
  const auto check = std::bind_front(&Routes::Check, &for_checks_);
  absl::Time due = MonotonicNow();
  while (const auto ready = WaitUnless(stop_, listening_ ? kPeriod : absl::InfiniteDuration(),
                                       monitor_->Fd(), first_tunnel_.Fd())) {
    if (ready->back()) first_tunnel_.Clear();
    if (ready->front()) {
      const RouteMonitor::Changes changes = monitor_->Read();
      if (changes.routes) route_news_.Ring();
      const auto is_affected = [&](const Path& path) {
        return changes.routes || changes.neighbours.contains(path.next_hop);
      };
      cache_.Refresh(is_affected, check);
    }
    if (const absl::Time now = MonotonicNow(); now >= due) {
      due = now + kPeriod;
      cache_.Maintain(now, check);
    }
  }
}

}  // namespace flowtier
