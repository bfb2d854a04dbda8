#include "offload/ports/punt_device.h"

#include <linux/if.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "datapath/base/mapped_file.h"
#include "datapath/base/status_macros.h"
#include "offload/bpf/hooks.h"
#include "spdlog/spdlog.h"

namespace flowtier {
namespace {

constexpr uint32_t kMtu = FT_MAX_MTU + sizeof(ft_punt_prefix) + sizeof(ft_tunnel) + kPacketHeadroom;

std::string Name(absl::string_view instance, char end) {
  return absl::StrFormat("ftp-%08x-%c", static_cast<uint32_t>(StableHash(instance)), end);
}

}  // namespace

PuntDevice::PuntDevice(const DeviceContext& context, absl::string_view instance)
    : context_(context), kernel_end_(Name(instance, 'k')), workers_end_(Name(instance, 'w')) {}

absl::Status PuntDevice::Create() {
  if (ifindex_ != 0) return absl::OkStatus();
  const absl::Status status = SetUp();
  if (!status.ok()) Remove();
  return WithContext(status, "the punt device");
}

absl::Status PuntDevice::SetUp() {
  const auto& [links, ethtool, journal, maps, programs, table, workers, inspector, gates, lock] =
      context_;
  RETURN_IF_ERROR(links.AddVeth(kernel_end_, workers_end_, workers.Count(), kMtu));
  for (const std::string& end : {kernel_end_, workers_end_}) links.Quieten(end);
  ASSIGN_OR_RETURN(const Link kernel_end, links.Get(kernel_end_));
  ifindex_ = kernel_end.ifindex;
  peer_ = kernel_end.peer;

  // VLAN offload stays on, or the kernel would put the outer tag into the middle of the prefix.
  ASSIGN_OR_RETURN(Features offloads, ethtool.ActiveFeatures(kernel_end_));
  std::erase_if(offloads, [](const std::string& name) {
    return !absl::StartsWith(name, "tx-") || absl::StartsWith(name, "tx-vlan") ||
           name == "tx-lockless";
  });
  RETURN_IF_ERROR(ethtool.SetFeatures(kernel_end_, offloads, false));

  std::ranges::fill(maps.punt_queues, ft_punt_queue{});
  RETURN_IF_ERROR(AttachTc(kernel_end.ifindex, programs.PuntReturnFd()));
  RETURN_IF_ERROR(AttachXdp(kernel_end.peer, programs.PuntReceiveFd(), false));
  for (const int end : {kernel_end.peer, kernel_end.ifindex}) {
    RETURN_IF_ERROR(links.SetFlags(end, IFF_UP | IFF_NOARP, true));
  }
  ASSIGN_OR_RETURN(const std::vector<int> sockets, workers.AddPuntDevice(kernel_end.peer));
  return table.SetPuntDevice(kernel_end.ifindex, sockets);
}

bool PuntDevice::Remove() {
  CountDrops();
  drops_ = ifindex_ = peer_ = 0;
  context_.workers.RemoveQueues(kPuntPort);
  const absl::StatusOr<Link> link = context_.links.Get(kernel_end_);
  if (link.ok()) context_.links.Delete(link->ifindex).IgnoreError();
  return link.ok();
}

void PuntDevice::Repair() {
  if (ifindex_ == 0) return;
  const absl::StatusOr<Link> workers_end = context_.links.Get(peer_);
  if (workers_end.ok() && (workers_end->flags & IFF_LOWER_UP) != 0 && workers_end->has_native_xdp &&
      FindSwitchProgram(ifindex_)) {
    return;
  }
  spdlog::warn("somebody has disabled the punt device {}; making it again", kernel_end_);
  Remove();
  if (const absl::Status status = Create(); !status.ok())
    spdlog::error("{}", std::string(status.message()));
}

void PuntDevice::CountDrops() {
  const absl::StatusOr<Link> link = context_.links.Get(ifindex_);
  if (!link.ok() || link->faults.send_drops <= drops_) return;
  context_.workers.GetCounters().Drop(DropReason::kQueueFull, link->faults.send_drops - drops_);
  drops_ = link->faults.send_drops;
}

}  // namespace flowtier
