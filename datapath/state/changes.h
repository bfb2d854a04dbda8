// Changes: how flows learn that a connection, a MAC address or a path is no longer as they
// found it.
//
// A verdict has a Tie to each topic that it read. Whoever changes one announces it, and the
// controller checks the flows that are tied to it. A flow that was still on its way to the
// controller then is caught by its version. Thread-safe.

#ifndef FLOWTIER_DATAPATH_STATE_CHANGES_H_
#define FLOWTIER_DATAPATH_STATE_CHANGES_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "datapath/posix.h"

namespace flowtier {

using Topic = uint64_t;

struct Tie {
  // The flow's packets keep all but a destination alive.
  enum class Kind : uint8_t { kConnection, kSourceMac, kDestinationMac, kPath };

  Topic topic;
  void* record;  // Its table's. It may have been reused since.
  uint32_t version;
  Kind kind;
};

class Changes {
 public:
  struct News {
    std::vector<Topic> topics;
    bool everything = false;  // There were too many to list.
  };

  // These two are called under the lock of the table that has the topic.
  Tie TieTo(Tie::Kind kind, Topic topic, void* record) const {
    return {topic, record, versions_[topic % kVersions], kind};
  }

  void Announce(Topic topic) {
    ++versions_[topic % kVersions];
    const std::lock_guard lock(mutex_);
    if (news_.topics.empty()) doorbell_.Ring();
    if (news_.topics.size() < kMostTopics) return news_.topics.push_back(topic);
    news_.everything = true;
  }

  // It may say no wrongly, but never yes.
  bool IsCurrent(const Tie& tie) const { return versions_[tie.topic % kVersions] == tie.version; }

  // Readable while there is something to take.
  int Fd() const { return doorbell_.Fd(); }

  News Take() {
    const std::lock_guard lock(mutex_);
    if (!news_.topics.empty()) doorbell_.Clear();
    return std::exchange(news_, {});
  }

 private:
  static constexpr size_t kVersions = 4096;
  static constexpr size_t kMostTopics = 1 << 18;

  std::array<std::atomic<uint32_t>, kVersions> versions_{};
  std::mutex mutex_;
  News news_;
  Doorbell doorbell_;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_STATE_CHANGES_H_
