// PathCache: the kernel's paths to the tunnel endpoints that flows lead to. Thread-safe.

#ifndef FLOWTIER_DATAPATH_STATE_PATH_CACHE_H_
#define FLOWTIER_DATAPATH_STATE_PATH_CACHE_H_

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "datapath/base/mutex.h"
#include "datapath/model/changes.h"
#include "datapath/model/tunnel.h"

namespace flowtier {

class PathCache {
 public:
  // For a new path. Workers call it, one at a time, so it must not wait.
  using Resolver = std::function<Path(const PathKey&)>;
  // For a known path, which was as given. With `in_use`, packets are taking it, so its next hop is
  // worth asking after. It may wait.
  using Check = absl::FunctionRef<Path(const PathKey&, const Path& was, bool in_use)>;

  explicit PathCache(Changes& changes) : changes_(changes) {}

  // Before all else. Without one, nothing is reachable.
  void SetResolver(Resolver resolver) { resolver_ = std::move(resolver); }

  // With no dependency if the cache is full.
  std::pair<Path, std::optional<Dependency>> Find(const PathKey& key);
  void Renew(const Dependency& dependency);

  void Clear();

  // These two are for one thread. The first checks some paths, and announces those that have
  // changed.
  void Refresh(absl::FunctionRef<bool(const Path&)> affected, Check check);

  // Due about twice a second. Looks after those in use, since packets that XDP sends tell the
  // kernel nothing, and forgets the rest.
  void Maintain(absl::Time now, Check check);

 private:
  struct Entry {
    DependencyKey dependency_key;
    Path path;
    bool used = true;  // Since it was checked.
    absl::Time checked = absl::InfinitePast();
  };

  using Paths = std::vector<std::pair<PathKey, Path>>;

  void CheckEach(const Paths& paths, bool in_use, Check check) ABSL_LOCKS_EXCLUDED(mutex_);

  Changes& changes_;
  Resolver resolver_ = [](const PathKey&) { return Path{"there is no network"}; };
  Mutex mutex_;
  absl::flat_hash_map<PathKey, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<DependencyKey, PathKey> by_dependency_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_STATE_PATH_CACHE_H_
