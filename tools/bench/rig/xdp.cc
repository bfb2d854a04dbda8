#include "tools/bench/rig/xdp.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "datapath/base/status_macros.h"

namespace flowtier::bench {

// The kernel looks interface indexes up in the caller's namespace.
absl::StatusOr<Descriptor> AttachXdp(const lab::Namespace& ns, const std::string& device,
                                     const bpf_program* program) {
  ASSIGN_OR_RETURN(const int ifindex, ns.Ifindex(device));
  absl::StatusOr<Descriptor> link;
  RETURN_IF_ERROR(ns.Enter([&] {
    link = os::Own(bpf_link_create(bpf_program__fd(program), ifindex, BPF_XDP, nullptr),
                   "cannot attach XDP to " + device);
    return link.status();
  }));
  return link;
}

absl::Status SetDevice(const lab::Namespace& ns, const bpf_map* devices, uint32_t slot,
                       const std::string& device) {
  ASSIGN_OR_RETURN(const int ifindex, ns.Ifindex(device));
  return ns.Enter([&] {
    return os::Check(bpf_map_update_elem(bpf_map__fd(devices), &slot, &ifindex, BPF_ANY),
                     "cannot redirect to " + device);
  });
}

}  // namespace flowtier::bench
