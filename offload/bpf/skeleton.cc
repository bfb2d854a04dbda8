#include "offload/bpf/skeleton.h"

#include "bpf/ft_switch.skel.h"
#include "datapath/base/status_macros.h"
#include "offload/bpf/base/libbpf.h"

namespace flowtier {

void SkeletonDeleter::operator()(ft_switch* skeleton) const { ft_switch__destroy(skeleton); }

absl::StatusOr<Skeleton> LoadSkeleton(absl::FunctionRef<absl::Status(ft_switch&)> prepare) {
  const LibbpfMessages messages;
  Skeleton skeleton(ft_switch__open());
  if (skeleton == nullptr) return messages.Error("open the BPF programs", errno);
  const absl::Status prepared = prepare(*skeleton);
  const int error = prepared.ok() ? -ft_switch__load(skeleton.get()) : 0;
  if (error == EPERM || absl::IsPermissionDenied(prepared)) {
    return absl::PermissionDeniedError(
        "not permitted to load BPF programs; run as root, or with CAP_BPF, CAP_PERFMON, "
        "CAP_NET_ADMIN, CAP_NET_RAW, CAP_IPC_LOCK and CAP_SYS_ADMIN");
  }
  RETURN_IF_ERROR(prepared);
  if (error != 0) {
    return messages.Error(
        "load the BPF programs (they need Linux 6.1 or later, with CONFIG_BPF_JIT, "
        "CONFIG_XDP_SOCKETS and CONFIG_NET_CLS_BPF)",
        error);
  }
  return skeleton;
}

}  // namespace flowtier
