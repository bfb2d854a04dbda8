// DeviceJournal: what the daemon has changed on devices, so that it or its successor can undo it.
//
// A record is written before the changes that it describes. Records mean nothing after a reboot or
// in another namespace, so each carries a stamp, and they need not reach the disk.

#ifndef FLOWTIER_OFFLOAD_PORTS_JOURNAL_H_
#define FLOWTIER_OFFLOAD_PORTS_JOURNAL_H_

#include <cstdint>
#include <filesystem>
#include <numeric>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "bpf/layout.h"
#include "offload/net/ethtool.h"

namespace flowtier {

struct DeviceChanges {
  int ifindex = 0;
  uint32_t flags_set = 0;  // IFF_*.
  bool qdisc_added = false;
  Features features_cleared;
};

// Names what a daemon with this state directory puts in the kernel. Not by absl::Hash, which
// differs from run to run.
inline uint64_t InstanceId(absl::string_view state_directory) {
  return std::accumulate(state_directory.begin(), state_directory.end(), uint64_t{0},
                         [](uint64_t hash, uint8_t byte) { return ft_mix(hash, byte); });
}

class DeviceJournal {
 public:
  static absl::StatusOr<DeviceJournal> Open(const std::filesystem::path& directory);

  absl::Status Write(const DeviceChanges& changes) const;
  void Erase(int ifindex) const;

  // Those of this boot and namespace. Others are erased.
  std::vector<DeviceChanges> ReadAll() const;

 private:
  std::filesystem::path directory_;
  std::string stamp_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_JOURNAL_H_
