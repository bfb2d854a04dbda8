// DeviceJournal: what the daemon has changed on devices, so that it or its successor can undo it.
//
// A record is written before the changes that it describes. Records mean nothing after a reboot or
// in another namespace, so each carries a stamp, and they need not reach the disk.

#ifndef FLOWTIER_OFFLOAD_PORTS_JOURNAL_H_
#define FLOWTIER_OFFLOAD_PORTS_JOURNAL_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "offload/netlink/ethtool.h"

namespace flowtier {

struct DeviceChanges {
  int ifindex = 0;
  std::string port;        // Its name, which the device may no longer have.
  int hook = -1;           // The Hook that it has been set up for, once that is done.
  uint32_t flags_set = 0;  // IFF_*.
  bool qdisc_added = false;
  Features features_cleared;
};

class DeviceJournal {
 public:
  static absl::StatusOr<DeviceJournal> Open(const std::filesystem::path& directory);

  absl::Status Write(const DeviceChanges& changes) const;
  void Erase(int ifindex) const;

  // Those of this boot and namespace. Others are erased.
  std::vector<DeviceChanges> ReadAll() const;

 private:
  std::filesystem::path directory_;
  uint64_t stamp_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_JOURNAL_H_
