#include "offload/ports/punt_device.h"

#include <linux/if.h>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "datapath/status_macros.h"
#include "offload/bpf/hooks.h"

namespace flowtier {
namespace {

constexpr uint32_t kMtu = FT_MAX_MTU + sizeof(ft_punt_prefix) + kPacketHeadroom;

// Not absl::Hash, which differs from run to run.
std::string Name(absl::string_view instance, char end) {
  uint64_t hash = 0;
  for (const char byte : instance) hash = ft_mix(hash, static_cast<uint8_t>(byte));
  return absl::StrFormat("ftp-%08x-%c", static_cast<uint32_t>(hash), end);
}

}  // namespace

PuntDevice::PuntDevice(Parts parts, absl::string_view instance)
    : parts_(parts), kernel_end_(Name(instance, 'k')), workers_end_(Name(instance, 'w')) {}

absl::Status PuntDevice::Create() {
  if (exists_) return absl::OkStatus();
  const absl::Status status = SetUp();
  exists_ = status.ok();
  if (!exists_) Remove();
  return WithContext(status, "the punt device");
}

absl::Status PuntDevice::SetUp() {
  const auto& [links, ethtool, programs, table, workers] = parts_;
  RETURN_IF_ERROR(links.AddVeth(kernel_end_, workers_end_, workers.Count(), kMtu));
  ASSIGN_OR_RETURN(const Link kernel_end, links.Get(kernel_end_));

  // VLAN offload stays on, or the kernel would put the outer tag into the middle of the prefix.
  ASSIGN_OR_RETURN(Features offloads, ethtool.ActiveFeatures(kernel_end_));
  std::erase_if(offloads, [](const std::string& name) {
    return !absl::StartsWith(name, "tx-") || absl::StartsWith(name, "tx-vlan") ||
           name == "tx-lockless";
  });
  RETURN_IF_ERROR(ethtool.SetFeatures(kernel_end_, offloads, false));

  RETURN_IF_ERROR(AttachTc(kernel_end.ifindex, programs.PuntReturnFd()));
  RETURN_IF_ERROR(AttachXdp(kernel_end.peer, programs.PuntReceiveFd(), false));
  for (const int end : {kernel_end.peer, kernel_end.ifindex}) {
    RETURN_IF_ERROR(links.SetFlags(end, IFF_UP | IFF_NOARP, true));
  }
  ASSIGN_OR_RETURN(const std::vector<int> sockets, workers.AddPuntDevice(kernel_end.peer));
  return table.SetPuntDevice(kernel_end.ifindex, sockets);
}

void PuntDevice::Remove() {
  earlier_drops_ = Drops();
  exists_ = false;
  parts_.workers.RemoveQueues(kPuntPort);
  if (const absl::StatusOr<Link> link = parts_.links.Get(kernel_end_); link.ok()) {
    parts_.links.Delete(link->ifindex).IgnoreError();
  }
}

void PuntDevice::RemoveLeftover() {
  const absl::StatusOr<Link> link = parts_.links.Get(kernel_end_);
  if (!link.ok()) return;
  parts_.programs.InheritCounters(FindSwitchProgram(link->ifindex));
  Remove();
}

uint64_t PuntDevice::Drops() {
  if (!exists_) return earlier_drops_;
  return earlier_drops_ + parts_.links.Get(kernel_end_).value_or(Link()).tx_dropped;
}

}  // namespace flowtier
