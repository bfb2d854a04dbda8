// Makes the kernel lose messages on their way to a daemon's netlink sockets, as it does under load.

#ifndef FLOWTIER_TESTS_SYSTEM_FLOWER_NETLINK_FAULTS_H_
#define FLOWTIER_TESTS_SYSTEM_FLOWER_NETLINK_FAULTS_H_

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "datapath/base/posix.h"

namespace flowtier {

class NetlinkFaults {
 public:
  // The daemon must be the test's own. It is left changed, so it must not be passed on.
  explicit NetlinkFaults(pid_t daemon);

  // Leaves each socket room for a few small messages.
  void ShrinkBuffers() const;
  // Whether every answer to the deletion of a tc filter is to vanish.
  void LoseDeletionReplies(bool lose) const;

  // How many messages the sockets have had no room for.
  uint64_t Overruns() const;

 private:
  std::vector<Descriptor> sockets_;
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_FLOWER_NETLINK_FAULTS_H_
