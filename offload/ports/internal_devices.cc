#include "offload/ports/internal_devices.h"

#include <linux/if.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "bpf/layout.h"
#include "datapath/base/mapped_file.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

constexpr absl::string_view kSwitchEndPrefix = "fti-";
constexpr size_t kLongestName = IFNAMSIZ - 1;

}  // namespace

std::string InternalDevices::SwitchEnd(const std::string& port) const {
  return absl::StrFormat("%s%011x", kSwitchEndPrefix,
                         ft_mix(StableHash(instance_), StableHash(port)) >> 20);
}

bool InternalDevices::IsSwitchEnd(const std::string& device) {
  return absl::StartsWith(device, kSwitchEndPrefix) && device.size() == kLongestName;
}

absl::Status InternalDevices::Check(const std::string& port) {
  RETURN_IF_ERROR(CheckNewDeviceName(port));
  if (links_.Get(SwitchEnd(port)).ok() || !links_.Get(port).ok()) return absl::OkStatus();
  return absl::AlreadyExistsError(
      "a device has that name already; to make it a port, leave out --type internal");
}

absl::StatusOr<Link> InternalDevices::Ensure(const std::string& port) {
  const std::string end = SwitchEnd(port);
  if (absl::StatusOr<Link> link = links_.Get(end); !absl::IsNotFound(link.status())) return link;
  RETURN_IF_ERROR(Check(port));
  RETURN_IF_ERROR(links_.AddVeth(end, port, 1, 1500));
  links_.Quieten(end);
  ASSIGN_OR_RETURN(const Link link, links_.Get(end));
  RETURN_IF_ERROR(links_.SetMac(link.peer, LocalMac(ft_mix(store_, StableHash(port)))));
  return link;  // The user's end stays down, or it would open the host to the bridge.
}

void InternalDevices::Remove(const std::string& port) {
  if (const absl::StatusOr<Link> link = links_.Get(SwitchEnd(port)); link.ok())
    links_.Delete(link->ifindex).IgnoreError();
}

void InternalDevices::FollowMtu(const std::string& port) {
  const absl::StatusOr<Link> own = links_.Get(SwitchEnd(port));
  const absl::StatusOr<Link> theirs = own.ok() ? links_.Get(own->peer, own->peer_namespace) : own;
  if (!theirs.ok()) return;
  const uint32_t mtu = std::min<uint32_t>(theirs->mtu, FT_MAX_MTU);
  if (mtu != own->mtu) links_.SetMtu(own->ifindex, mtu).IgnoreError();
}

}  // namespace flowtier
