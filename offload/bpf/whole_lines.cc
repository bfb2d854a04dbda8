#include "offload/bpf/whole_lines.h"

#include <bpf/bpf.h>

#include <utility>

#include "datapath/base/status_macros.h"
#include "offload/bpf/libbpf.h"

namespace flowtier {

absl::StatusOr<uint32_t> WholeLines::Append(size_t lines) {
  while (parts_.size() * FT_PART_LINES < size_ + lines) RETURN_IF_ERROR(AddPart());
  return std::exchange(size_, size_ + lines);
}

absl::Status WholeLines::AddPart() {
  if (parts_.size() == FT_WHOLE_PARTS) return absl::ResourceExhaustedError("it is too large");
  const bpf_map_create_opts options = {.sz = sizeof(options), .map_flags = BPF_F_MMAPABLE};
  const Descriptor map(bpf_map_create(BPF_MAP_TYPE_ARRAY, "ft_whole", sizeof(uint32_t),
                                      sizeof(ft_whole_line), FT_PART_LINES, &options));
  if (!map) return SystemError("create its BPF map");
  const int fd = map.Get();
  ASSIGN_OR_RETURN(Mapping memory, Mapping::Create(FT_PART_LINES * sizeof(ft_whole_line), fd));
  const uint32_t index = place_ * FT_WHOLE_PARTS + parts_.size();
  if (bpf_map_update_elem(maps_.WholePartsMapFd(), &index, &fd, BPF_ANY) != 0) {
    return SystemError("give its BPF map to the programs");
  }
  parts_.push_back({std::move(memory), MapInfo(fd).id});
  return absl::OkStatus();
}

void WholeLines::Release() const {
  for (uint32_t part = 0; part < parts_.size(); ++part) {
    const uint32_t index = place_ * FT_WHOLE_PARTS + part;
    bpf_map_delete_elem(maps_.WholePartsMapFd(), &index);
  }
}

}  // namespace flowtier
