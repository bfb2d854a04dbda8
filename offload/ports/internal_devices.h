// InternalDevices: the veth pairs behind internal ports. One end has the port's name and is the
// user's, to move wherever they like. The other stays here, and is what the switch attaches to. For
// one thread at a time.

#ifndef FLOWTIER_OFFLOAD_PORTS_INTERNAL_DEVICES_H_
#define FLOWTIER_OFFLOAD_PORTS_INTERNAL_DEVICES_H_

#include <string>

#include "offload/netlink/links.h"

namespace flowtier {

class InternalDevices {
 public:
  // The switch's ends get their names from `instance`, so that daemons can share a namespace.
  // The users' ends get their addresses from `store`, which outlasts a reboot and is no other
  // host's.
  InternalDevices(Links& links, std::string instance, uint64_t store)
      : links_(links), instance_(std::move(instance)), store_(store) {}

  static bool IsSwitchEnd(const std::string& device);

  // Whether Ensure could succeed.
  absl::Status Check(const std::string& port);

  // Returns the switch's end, and first makes the pair if there is none.
  absl::StatusOr<Link> Ensure(const std::string& port);

  // Does nothing if there is none.
  void Remove(const std::string& port);

  // Gives the switch's end the MTU that the user has given theirs.
  void FollowMtu(const std::string& port);

 private:
  std::string SwitchEnd(const std::string& port) const;

  Links& links_;
  const std::string instance_;
  const uint64_t store_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_INTERNAL_DEVICES_H_
