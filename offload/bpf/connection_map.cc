#include "offload/bpf/connection_map.h"

#include <bpf/bpf.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"
#include "offload/bpf/base/libbpf.h"

namespace flowtier {
namespace {

constexpr absl::string_view kTableName = "ft_connections";

}  // namespace

absl::StatusOr<Descriptor> ConnectionMap::CreateArray(const ft_table_shape& shape) {
  const bpf_map_create_opts options = {.sz = sizeof(options), .map_flags = BPF_F_MMAPABLE};
  const ft_table_elements elements = ft_elements_of(&shape);
  Descriptor map(bpf_map_create(BPF_MAP_TYPE_ARRAY, std::string(kTableName).c_str(),
                                sizeof(uint32_t), elements.rows * sizeof(ft_row), elements.count,
                                &options));
  if (!map)
    return SystemError(
        absl::StrCat("make a table for ", shape.capacity, " connections (--max-connections)"));
  return map;
}

absl::StatusOr<ConnectionMap> ConnectionMap::Create(const ft_table_shape& shape) {
  ASSIGN_OR_RETURN(Descriptor map, CreateArray(shape));
  return Map(std::move(map));
}

std::optional<ConnectionMap> ConnectionMap::Find(uint32_t id) {
  Descriptor map(bpf_map_get_fd_by_id(id));
  const bpf_map_info info = MapInfo(map.Get());
  if (info.name != kTableName || info.value_size < sizeof(ft_row)) return std::nullopt;
  absl::StatusOr<ConnectionMap> found = Map(std::move(map));
  if (!found.ok() || found->Rows()->header.shape.version != FT_TABLE_VERSION) return std::nullopt;
  return *std::move(found);
}

absl::StatusOr<ConnectionMap> ConnectionMap::Map(Descriptor map) {
  ConnectionMap self;
  const bpf_map_info info = MapInfo(map.Get());
  ASSIGN_OR_RETURN(self.memory_,
                   Mapping::Create(size_t{info.max_entries} * info.value_size, map.Get()));
  self.map_ = std::move(map);
  return self;
}

absl::Status ConnectionMap::Install(int outer_map) const {
  const uint32_t only = 0;
  const int map = map_.Get();
  if (bpf_map_update_elem(outer_map, &only, &map, BPF_ANY) == 0) return absl::OkStatus();
  return SystemError("give the BPF programs the connection table");
}

uint32_t ConnectionMap::Id() const { return MapInfo(map_.Get()).id; }

}  // namespace flowtier
