#include "offload/bpf/programs.h"

#include <bpf/libbpf.h>

#include "bpf/ft_switch.skel.h"
#include "datapath/base/status_macros.h"
#include "offload/bpf/base/libbpf.h"
#include "offload/bpf/hooks.h"

namespace flowtier {
namespace {

absl::StatusOr<Skeleton> LoadPrograms(const BpfMaps& maps, bool with_tracepoints) {
  return LoadSkeleton([&](ft_switch& skeleton) {
    skeleton.rodata->config = maps.config;
    skeleton.rodata->table_shape = maps.table_shape;
    skeleton.rodata->table_elements = ft_elements_of(&maps.table_shape);
    skeleton.rodata->has_xdp_metadata = KernelHasXdpMetadata();
    for (bpf_program* program :
         {skeleton.progs.ft_refused, skeleton.progs.ft_not_sent, skeleton.progs.ft_bad_tunnel}) {
      bpf_program__set_autoload(program, with_tracepoints);
    }
    return maps.ShareWith(skeleton);
  });
}

}  // namespace

// The tracepoints need more of the kernel than forwarding does.
absl::StatusOr<std::unique_ptr<BpfPrograms>> BpfPrograms::Load(const BpfMaps& maps) {
  absl::StatusOr<Skeleton> skeleton = LoadPrograms(maps, /*with_tracepoints=*/true);
  const absl::Status tracepoints = skeleton.status();
  if (!tracepoints.ok()) skeleton = LoadPrograms(maps, /*with_tracepoints=*/false);
  RETURN_IF_ERROR(skeleton.status());
  return std::unique_ptr<BpfPrograms>(new BpfPrograms(*std::move(skeleton), tracepoints));
}

absl::Status BpfPrograms::WatchRedirects() {
  tracepoints_.Update(Watch(skeleton_->progs.ft_refused, skeleton_->links.ft_refused, true));
  return tracepoints_;
}

absl::Status BpfPrograms::WatchSends(bool watch) {
  return Watch(skeleton_->progs.ft_not_sent, skeleton_->links.ft_not_sent, watch);
}

absl::Status BpfPrograms::WatchTunnels(bool watch) {
  return Watch(skeleton_->progs.ft_bad_tunnel, skeleton_->links.ft_bad_tunnel, watch);
}

absl::Status BpfPrograms::Watch(bpf_program* program, bpf_link*& link, bool watch) {
  if (!tracepoints_.ok() || watch == (link != nullptr)) return absl::OkStatus();
  const LibbpfMessages messages;
  bpf_link__destroy(link);
  link = watch ? bpf_program__attach(program) : nullptr;
  if (watch && link == nullptr) return messages.Error("attach to a tracepoint", errno);
  return absl::OkStatus();
}

int BpfPrograms::XdpFd() const { return bpf_program__fd(skeleton_->progs.ft_xdp); }
int BpfPrograms::TcFd() const { return bpf_program__fd(skeleton_->progs.ft_tc); }
int BpfPrograms::PuntReceiveFd() const { return bpf_program__fd(skeleton_->progs.ft_punt_receive); }
int BpfPrograms::PuntReturnFd() const { return bpf_program__fd(skeleton_->progs.ft_punt_return); }
int BpfPrograms::FlowerEntryFd() const { return bpf_program__fd(skeleton_->progs.ft_flower_entry); }
int BpfPrograms::FlowerMissFd() const { return bpf_program__fd(skeleton_->progs.ft_flower_miss); }
int BpfPrograms::CaptureFd() const { return bpf_program__fd(skeleton_->progs.ft_capture); }

}  // namespace flowtier
