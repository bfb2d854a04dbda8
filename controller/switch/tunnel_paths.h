// TunnelPaths: keeps the paths to tunnels' remotes in step with the kernel's routes and neighbours.
// For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_SWITCH_TUNNEL_PATHS_H_
#define FLOWTIER_CONTROLLER_SWITCH_TUNNEL_PATHS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "datapath/state/path_cache.h"
#include "offload/netlink/routes.h"
#include "offload/ports/underlay.h"

namespace flowtier {

class TunnelPaths {
 public:
  // Becomes the cache's resolver, so it must outlive the workers' use of that.
  static absl::StatusOr<std::unique_ptr<TunnelPaths>> Open(PathCache& cache, Underlay& underlay);

  // The kernel's announcements are of interest only while there is a tunnel port.
  void Listen(bool any_tunnel);

  // Follow is due when this is readable. It returns whether a route has changed.
  int Fd() const { return monitor_.Fd(); }
  bool Follow();

 private:
  TunnelPaths(PathCache& cache, Underlay& underlay, Routes routes, RouteMonitor monitor)
      : cache_(cache),
        underlay_(underlay),
        routes_(std::move(routes)),
        monitor_(std::move(monitor)) {}

  PathCache& cache_;
  Underlay& underlay_;
  Routes routes_;
  RouteMonitor monitor_;
  bool listening_ = false;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_TUNNEL_PATHS_H_
