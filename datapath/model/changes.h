// Changes: how flows learn that a connection, a MAC address or a path is no longer as they
// found it.
//
// A verdict has a Dependency on each entry that it read. Whoever changes one announces its key, and
// the controller checks the flows that depend on it. A flow that was still on its way to the
// controller then is caught by its version. Thread-safe.

#ifndef FLOWTIER_DATAPATH_MODEL_CHANGES_H_
#define FLOWTIER_DATAPATH_MODEL_CHANGES_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <utility>
#include <vector>

#include "datapath/base/mutex.h"
#include "datapath/base/posix.h"

namespace flowtier {

using DependencyKey = uint64_t;

struct Dependency {
  // The flow's packets keep all but a destination and a multicast group alive.
  enum class Kind : uint8_t { kConnection, kSourceMac, kDestinationMac, kPath, kMulticast };

  DependencyKey key;
  void* record;  // Its table's. It may have been reused since.
  uint32_t version;
  Kind kind;
};

class Changes {
 public:
  struct News {
    std::vector<DependencyKey> keys;
    bool everything = false;  // There were too many to list.
  };

  // These two are called under the lock of the table that has the key.
  Dependency DependOn(Dependency::Kind kind, DependencyKey key, void* record) const {
    return {key, record, versions_[key % kVersions], kind};
  }

  void Announce(DependencyKey key) {
    ++versions_[key % kVersions];
    const MutexLock lock(mutex_);
    if (news_.keys.empty()) doorbell_.Ring();
    if (news_.keys.size() < kMostKeys) return news_.keys.push_back(key);
    news_.everything = true;
  }

  // It may say no wrongly, but never yes.
  bool IsCurrent(const Dependency& dependency) const {
    return versions_[dependency.key % kVersions] == dependency.version;
  }

  // Readable while there is something to take.
  int Fd() const { return doorbell_.Fd(); }

  News Take() {
    const MutexLock lock(mutex_);
    if (!news_.keys.empty()) doorbell_.Clear();
    return std::exchange(news_, {});
  }

 private:
  static constexpr size_t kVersions = 4096;
  static constexpr size_t kMostKeys = 1 << 18;

  std::array<std::atomic<uint32_t>, kVersions> versions_{};
  Mutex mutex_;
  News news_ ABSL_GUARDED_BY(mutex_);
  Doorbell doorbell_;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_CHANGES_H_
