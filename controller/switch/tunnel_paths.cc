#include "controller/switch/tunnel_paths.h"

#include <utility>

#include "datapath/base/status_macros.h"

namespace flowtier {

absl::StatusOr<std::unique_ptr<TunnelPaths>> TunnelPaths::Open(PathCache& cache,
                                                               Underlay& underlay) {
  ASSIGN_OR_RETURN(Routes routes, Routes::Open());
  ASSIGN_OR_RETURN(RouteMonitor monitor, RouteMonitor::Open());
  std::unique_ptr<TunnelPaths> self(
      new TunnelPaths(cache, underlay, std::move(routes), std::move(monitor)));
  cache.SetResolver([&kernel = self->routes_](const PathCache::Question& asked) {
    return kernel.Find(asked.key, asked.was, asked.in_use);
  });
  return self;
}

void TunnelPaths::Listen(bool any_tunnel) {
  if (std::exchange(listening_, any_tunnel) == any_tunnel) return;
  monitor_.Listen(listening_);
  if (!listening_) return;
  cache_.Refresh([](const Path& /*unheard*/) { return true; });
  underlay_.RoutesChanged();
}

bool TunnelPaths::Follow() {
  const RouteMonitor::Changes changes = monitor_.Read();
  cache_.Refresh([&](const Path& path) {
    return changes.routes || changes.neighbours.contains(path.next_hop);
  });
  if (changes.routes) underlay_.RoutesChanged();
  return changes.routes;
}

}  // namespace flowtier
