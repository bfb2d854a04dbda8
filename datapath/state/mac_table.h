// MacTable: where `normal` has seen each MAC address, in a mapped file that outlives the daemon.
// Thread-safe.

#ifndef FLOWTIER_DATAPATH_STATE_MAC_TABLE_H_
#define FLOWTIER_DATAPATH_STATE_MAC_TABLE_H_

#include <list>
#include <map>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "datapath/base/mapped_file.h"
#include "datapath/base/mutex.h"
#include "datapath/model/changes.h"
#include "datapath/model/types.h"
#include "datapath/state/sighting.h"

namespace flowtier {

struct FdbKey {
  uint64_t bridge;  // The hash of its name.
  uint64_t mac : 48;
  uint64_t vlan : 16;

  friend bool operator==(FdbKey, FdbKey) = default;

  template <typename H>
  friend H AbslHashValue(H state, FdbKey address) {
    return H::combine(std::move(state), address.bridge, uint64_t{address.mac},
                      uint64_t{address.vlan});
  }
};

// The stored form. Changing it takes a new version of the file.
struct MacEntry {
  uint64_t dependency_key;  // Never zero.
  FdbKey address;
  int64_t used_ms;
  PortId port;
};

class MacTable {
 public:
  static constexpr uint32_t kVersion = 1;

  // Those in the file start to age afresh, since flows may have carried them meanwhile.
  MacTable(MappedFile file, Changes& changes, absl::Time now);

  // A bridge that has `capacity` entries gives up the oldest of its fullest port, so that one port
  // cannot push out the others' by making addresses up. Without `now` it changes nothing, and
  // returns nothing if there was something to learn. Nor does it if a later packet knows better.
  std::optional<Dependency> Learn(FdbKey address, PortId port, size_t capacity,
                                  std::optional<absl::Time> now, Sighting sighting = {});

  // Zero if it is unknown.
  std::pair<PortId, Dependency> Find(FdbKey address);

  void Renew(const Dependency& dependency, absl::Time now);

  // Returns how many it has removed.
  size_t RemoveIf(absl::FunctionRef<bool(const MacEntry&)> unwanted);

  // Removes those that have been idle for their bridge's ageing time.
  void Expire(absl::Time now, absl::FunctionRef<absl::Duration(uint64_t bridge)> ageing);

  std::vector<MacEntry> List();

 private:
  using Entries = std::list<MacEntry*>;  // The least lately used first.

  struct Bridge {
    std::map<PortId, Entries> ports;
    size_t size = 0;
  };

  struct Known {
    Entries::iterator place;
    uint64_t taught = 0;  // A Sighting's order.
  };

  Entries& EntriesOf(const MacEntry& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return bridges_[entry.address.bridge].ports[entry.port];
  }
  void Index(MacEntry& entry, uint64_t taught = 0) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Remove(MacEntry& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Touch(Entries::iterator place, absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Changes& changes_;
  Mutex mutex_;
  MappedFile file_ ABSL_GUARDED_BY(mutex_);
  std::map<uint64_t, Bridge> bridges_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<FdbKey, Known> index_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_STATE_MAC_TABLE_H_
