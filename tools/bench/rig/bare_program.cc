#include "tools/bench/rig/bare_program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <memory>

#include "datapath/base/status_macros.h"
#include "tools/bench/rig/ft_bare.skel.h"
#include "tools/bench/rig/xdp.h"

namespace flowtier::bench {
namespace {

using Programs = std::unique_ptr<ft_bare, decltype(&ft_bare__destroy)>;

absl::StatusOr<Programs> Load() {
  Programs programs(ft_bare__open_and_load(), ft_bare__destroy);
  if (programs == nullptr) return absl::ErrnoToStatus(errno, "cannot load the bare programs");
  return programs;
}

}  // namespace

absl::StatusOr<Descriptor> AttachBareRedirect(const lab::Namespace& ns, const std::string& from,
                                              const std::string& to) {
  ASSIGN_OR_RETURN(const Programs programs, Load());
  if (to.empty()) return AttachXdp(ns, from, programs->progs.to_nowhere);
  RETURN_IF_ERROR(SetDevice(ns, programs->maps.device, 0, to));
  return AttachXdp(ns, from, programs->progs.to_device);
}

absl::StatusOr<Descriptor> AttachBareRedirect(const lab::Namespace& ns, const std::string& from,
                                              int socket) {
  ASSIGN_OR_RETURN(const Programs programs, Load());
  const uint32_t only = 0;
  RETURN_IF_ERROR(
      os::Check(bpf_map_update_elem(bpf_map__fd(programs->maps.socket), &only, &socket, BPF_ANY),
                "cannot redirect to a socket"));
  return AttachXdp(ns, from, programs->progs.to_socket);
}

}  // namespace flowtier::bench
