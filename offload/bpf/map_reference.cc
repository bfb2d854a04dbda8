#include "offload/bpf/map_reference.h"

#include <bpf/bpf.h>

namespace flowtier {
namespace {

constexpr uint32_t kOnly = 0;

}  // namespace

MapReference::MapReference(int map, int program) {
  const bpf_map_create_opts options = {.sz = sizeof(options),
                                       .inner_map_fd = static_cast<uint32_t>(map)};
  box_ = Descriptor(bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "ft_reference", sizeof(kOnly),
                                   sizeof(map), 1, &options));
  if (box_ && bpf_map_update_elem(box_.Get(), &kOnly, &map, BPF_ANY) == 0) {
    bpf_prog_bind_map(program, box_.Get(), nullptr);
  }
}

MapReference::~MapReference() {
  if (box_) bpf_map_delete_elem(box_.Get(), &kOnly);
}

}  // namespace flowtier
