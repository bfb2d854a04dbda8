// TunnelPaths: keeps the paths to tunnels' remotes in step with the kernel's routes and neighbours.
// It has a thread of its own for that, since the kernel may take long to answer.

#ifndef FLOWTIER_CONTROLLER_SWITCH_TUNNEL_PATHS_H_
#define FLOWTIER_CONTROLLER_SWITCH_TUNNEL_PATHS_H_

#include <atomic>
#include <memory>
#include <thread>

#include "absl/status/statusor.h"
#include "datapath/state/path_cache.h"
#include "offload/netlink/route_monitor.h"

namespace flowtier {

class TunnelPaths {
 public:
  // Becomes the cache's resolver, so it must outlive the workers' use of that.
  static absl::StatusOr<std::unique_ptr<TunnelPaths>> Open(PathCache& cache);
  ~TunnelPaths() { Stop(); }

  // Before the cache goes.
  void Stop();

  // The kernel's announcements are of interest only while there is a tunnel port. For one thread at
  // a time.
  void Listen(bool any_tunnel);
  bool IsListening() const { return listening_; }

  // Rung when a route may have changed.
  const Doorbell& RouteNews() const { return route_news_; }

 private:
  TunnelPaths(PathCache& cache, Routes for_new, Routes for_checks,
              std::unique_ptr<RouteMonitor> monitor)
      : cache_(cache),
        for_new_(std::move(for_new)),
        for_checks_(std::move(for_checks)),
        monitor_(std::move(monitor)) {}

  void Follow();

  PathCache& cache_;
  Routes for_new_;     // The resolver's.
  Routes for_checks_;  // The thread's.
  const std::unique_ptr<RouteMonitor> monitor_;
  std::atomic<bool> listening_ = false;
  Doorbell first_tunnel_;
  Doorbell route_news_;
  Doorbell stop_;
  std::thread thread_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_TUNNEL_PATHS_H_
