// Linux's own connection tracker, in a router between a script's client and server. The router
// forwards every packet, with the tracker's verdict in its DSCP.

#ifndef FLOWTIER_TESTS_SYSTEM_CONNTRACK_LINUX_TRACKER_H_
#define FLOWTIER_TESTS_SYSTEM_CONNTRACK_LINUX_TRACKER_H_

#include "tests/lab/namespace.h"
#include "tests/system/harness/traffic.h"

namespace flowtier {

class LinuxTracker {
 public:
  LinuxTracker();

  const Host& client() const { return client_; }
  const Host& server() const { return server_; }

 private:
  lab::Namespace router_;
  Host client_;
  Host server_;
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_CONNTRACK_LINUX_TRACKER_H_
