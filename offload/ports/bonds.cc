#include "offload/ports/bonds.h"

#include <linux/if.h>

#include <algorithm>

#include "datapath/base/mapped_file.h"
#include "datapath/base/status_macros.h"

namespace flowtier {

Bonds::Bonds(Links& links, const std::string& instance)
    : links_(links), group_(StableHash(instance) % INT32_MAX + 1) {}

absl::Status Bonds::Check(const std::string& name) {
  refused_.clear();
  RETURN_IF_ERROR(CheckNewDeviceName(name));
  const absl::StatusOr<Link> link = links_.Get(name);
  if (!link.ok() || IsOwn(*link)) return absl::OkStatus();
  return absl::AlreadyExistsError(
      "a device has that name already; to make it a port, name no members");
}

absl::StatusOr<Link> Bonds::Ensure(const std::string& name, const BondSpec& spec) {
  RETURN_IF_ERROR(Check(name));
  if (absl::StatusOr<Link> link = links_.Get(name); !absl::IsNotFound(link.status())) return link;
  RETURN_IF_ERROR(links_.AddBond(name, group_, spec.lacp, spec.fast_lacp));
  links_.Quieten(name);
  return links_.Get(name);
}

absl::Status Bonds::SetMembers(int bond, const BondSpec& spec, std::vector<MemberState>& states) {
  absl::Status status;
  states.clear();
  for (const std::string& name : spec.members) {
    const absl::StatusOr<Link> link = Enlist(bond, name);
    if (!link.ok() && !absl::IsNotFound(link.status()))
      status.Update(WithContext(link.status(), "member " + name));
    const bool up = link.ok() && (link->flags & IFF_LOWER_UP) != 0;
    states.push_back({name, link.ok() ? link->ifindex : 0, up, up && !link->backup});
  }
  for (const int ifindex : links_.Members(bond)) {
    if (std::ranges::count(states, ifindex, &MemberState::ifindex) != 0) continue;
    status.Update(links_.SetMaster(ifindex, 0));
    RaiseIfItWasUp(ifindex);
  }
  return status;
}

// The kernel takes only a device that is down.
absl::StatusOr<Link> Bonds::Enlist(int bond, const std::string& member) {
  ASSIGN_OR_RETURN(Link link, links_.Get(member));
  if (link.master == bond) return link;
  if (link.master != 0) return absl::FailedPreconditionError("it is a member of another device");
  if (refused_.contains(link.ifindex)) return refused_.at(link.ifindex);
  RETURN_IF_ERROR(links_.SetFlags(link.ifindex, IFF_UP, false));
  if ((link.flags & IFF_UP) != 0) were_up_.insert(link.ifindex);
  if (absl::Status status = links_.SetMaster(link.ifindex, bond); !status.ok()) {
    RaiseIfItWasUp(link.ifindex);
    return refused_[link.ifindex] = status;
  }
  return links_.Get(link.ifindex);
}

void Bonds::RaiseIfItWasUp(int member) {
  if (were_up_.erase(member) != 0) links_.SetFlags(member, IFF_UP, true).IgnoreError();
}

void Bonds::Remove(const std::string& name) {
  const absl::StatusOr<Link> link = links_.Get(name);
  if (!link.ok() || !IsOwn(*link)) return;
  const std::vector<int> members = links_.Members(link->ifindex);
  links_.Delete(link->ifindex).IgnoreError();
  for (const int member : members) RaiseIfItWasUp(member);
}

}  // namespace flowtier
