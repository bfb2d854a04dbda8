// ConnectionMap: the BPF array that holds a connection table, mapped into this process. The kernel
// keeps it for as long as programs that use it are attached, so it outlives the daemon.

#ifndef FLOWTIER_OFFLOAD_BPF_CONNECTION_MAP_H_
#define FLOWTIER_OFFLOAD_BPF_CONNECTION_MAP_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "bpf/stage_layout.h"
#include "datapath/base/posix.h"

namespace flowtier {

class ConnectionMap {
 public:
  // All its rows are zero.
  static absl::StatusOr<ConnectionMap> Create(const ft_table_shape& shape);

  // The same, but not mapped.
  static absl::StatusOr<Descriptor> CreateArray(const ft_table_shape& shape);

  // Unset if the map is gone, or is no table of this version.
  static std::optional<ConnectionMap> Find(uint32_t id);

  // Lets the programs that have that map of maps use it. It must have their shape.
  absl::Status Install(int outer_map) const;

  uint32_t Id() const;
  ft_row* Rows() const { return memory_.At<ft_row>(); }

 private:
  static absl::StatusOr<ConnectionMap> Map(Descriptor map);

  Descriptor map_;
  Mapping memory_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_CONNECTION_MAP_H_
