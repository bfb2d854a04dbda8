#include "offload/bpf/base/map_reference.h"

#include <bpf/bpf.h>

#include "offload/bpf/base/inner_map.h"

namespace flowtier {
namespace {

constexpr uint32_t kOnly = 0;

}  // namespace

MapReference::MapReference(int map, int program) {
  const bpf_map_create_opts options = {.sz = sizeof(options),
                                       .inner_map_fd = static_cast<uint32_t>(map)};
  box_ = Descriptor(bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "ft_reference", sizeof(kOnly),
                                   sizeof(map), 1, &options));
  if (box_ && !SetInnerMap(box_.Get(), kOnly, map).ok()) box_ = {};
  if (box_) bpf_prog_bind_map(program, box_.Get(), nullptr);
}

MapReference::~MapReference() {
  if (box_) ClearInnerMap(box_.Get(), kOnly).IgnoreError();
}

}  // namespace flowtier
