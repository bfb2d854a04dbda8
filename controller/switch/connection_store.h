// ConnectionStore: gives the connection table its memory, and finds that again after a restart. For
// one thread at a time.
//
// The memory is a BPF map, which is made once a rule needs it. The file `conntrack` has its id. The
// next daemon's programs use the same map, so connections that open meanwhile are not lost. Only a
// table of another size or version is copied.

#ifndef FLOWTIER_CONTROLLER_SWITCH_CONNECTION_STORE_H_
#define FLOWTIER_CONTROLLER_SWITCH_CONNECTION_STORE_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "datapath/base/mapped_file.h"
#include "datapath/conntrack/connection_table.h"
#include "offload/bpf/connection_map.h"
#include "offload/bpf/maps.h"

namespace flowtier {

class ConnectionStore {
 public:
  // Takes hold of earlier daemons' tables, so call it while their programs are still attached.
  // What is stored is good only for the same `tag`.
  static absl::StatusOr<ConnectionStore> Open(const std::filesystem::path& directory, uint64_t tag,
                                              uint32_t capacity);

  // For the programs and the table.
  const ft_table_shape& Shape() const { return shape_; }

  bool HasInherited() const { return own_.has_value() || !others_.empty() || has_version_1_; }

  // Does nothing if the table has its memory. The store must outlive it.
  absl::Status Reserve(const BpfMaps& maps, ConnectionTable& table, absl::Time now);

  // Once no device has the earlier programs. Copies what those have added to the other tables, and
  // lets go of them.
  void FinishInheriting(const ConnectionTable& table, absl::Time now);

 private:
  void ImportOthers(const ConnectionTable& table, absl::Time now) const;
  void WriteIds();

  std::filesystem::path version_1_;
  uint64_t tag_ = 0;
  MappedFile file_;  // Its header's words are map ids.
  ft_table_shape shape_{};
  std::optional<ConnectionMap> own_;
  std::vector<ConnectionMap> others_;
  bool has_version_1_ = false;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_CONNECTION_STORE_H_
