// Bonds: the Linux bonds that the daemon makes for ports. It knows its own by their device group,
// which a bond has from the start. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_PORTS_BONDS_H_
#define FLOWTIER_OFFLOAD_PORTS_BONDS_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "offload/netlink/links.h"
#include "offload/port_state.h"

namespace flowtier {

class Bonds {
 public:
  // So that daemons can share a namespace, each has an `instance`.
  Bonds(Links& links, const std::string& instance);

  // Whether Ensure could make it. Members that the kernel has refused get another try.
  absl::Status Check(const std::string& name);

  // Returns the bond, and first makes it if there is none.
  absl::StatusOr<Link> Ensure(const std::string& name, const BondSpec& spec);

  // Gives it those of its members that exist, and no others. It goes on after a failure.
  absl::Status SetMembers(int bond, const BondSpec& spec, std::vector<MemberState>& states);

  // Does nothing if there is none.
  void Remove(const std::string& name);

  bool IsOwn(const Link& link) const { return link.kind == "bond" && link.group == group_; }

 private:
  absl::StatusOr<Link> Enlist(int bond, const std::string& member);
  void RaiseIfItWasUp(int member);

  Links& links_;
  const uint32_t group_;
  std::set<int> were_up_;                // The kernel sets a member down as it leaves.
  std::map<int, absl::Status> refused_;  // Each try would take their links down.
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_BONDS_H_
