// PathCache: the kernel's paths to the tunnel endpoints that flows lead to. Thread-safe.

#ifndef FLOWTIER_DATAPATH_STATE_PATH_CACHE_H_
#define FLOWTIER_DATAPATH_STATE_PATH_CACHE_H_

#include <functional>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "datapath/base/mutex.h"
#include "datapath/model/changes.h"
#include "datapath/model/tunnel.h"

namespace flowtier {

class PathCache {
 public:
  struct Question {
    PathKey key;
    const Path* was = nullptr;  // What the last answer was.
    bool in_use = false;        // Packets are taking it, so its next hop is worth asking after.
  };
  // It is called by one thread at a time.
  using Resolver = std::function<Path(const Question&)>;

  explicit PathCache(Changes& changes) : changes_(changes) {}

  // Before all else. Without one, nothing is reachable.
  void SetResolver(Resolver resolver) { resolver_ = std::move(resolver); }

  // With no dependency if the cache is full.
  std::pair<Path, std::optional<Dependency>> Find(const PathKey& key);
  void Renew(const Dependency& dependency);

  // Asks again about these, and announces those that have changed.
  void Refresh(absl::FunctionRef<bool(const Path&)> affected);

  // Due about twice a second. Looks after those in use, since packets that XDP sends tell the
  // kernel nothing, and forgets the rest.
  void Maintain(absl::Time now);

 private:
  struct Entry {
    DependencyKey dependency_key;
    Path path;
    bool used = true;  // Since it was checked.
    absl::Time checked = absl::InfinitePast();
  };

  void Resolve(const PathKey& key, bool in_use);

  Changes& changes_;
  Resolver resolver_ = [](const Question&) { return Path{"there is no network"}; };
  Mutex mutex_;
  absl::flat_hash_map<PathKey, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<DependencyKey, PathKey> by_dependency_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_STATE_PATH_CACHE_H_
