#include "datapath/state/path_cache.h"

#include <vector>

namespace flowtier {
namespace {

constexpr size_t kMostPaths = 1 << 16;
constexpr absl::Duration kCheckEvery = absl::Seconds(5);
constexpr absl::Duration kRetryEvery = absl::Seconds(1);
constexpr absl::Duration kForgetAfter = absl::Seconds(60);

}  // namespace

std::pair<Path, std::optional<Dependency>> PathCache::Find(const PathKey& key) {
  const MutexLock lock(mutex_);
  auto found = entries_.find(key);
  if (found == entries_.end()) {
    Path path = resolver_({key});
    if (entries_.size() == kMostPaths) return {std::move(path), std::nullopt};
    found = entries_.emplace(key, Entry{absl::HashOf(key), std::move(path)}).first;
    by_dependency_[found->second.dependency_key] = key;
  }
  found->second.used = true;
  return {found->second.path,
          changes_.DependOn(Dependency::Kind::kPath, found->second.dependency_key, nullptr)};
}

void PathCache::Renew(const Dependency& dependency) {
  const MutexLock lock(mutex_);
  const auto found = by_dependency_.find(dependency.key);
  if (found != by_dependency_.end()) entries_.at(found->second).used = true;
}

// It takes the lock for each, so that workers never wait for more than one answer.
void PathCache::Resolve(const PathKey& key, bool in_use) {
  const MutexLock lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end()) return;
  Entry& entry = found->second;
  Path path = resolver_({key, &entry.path, in_use});
  if (path == entry.path) return;
  entry.path = std::move(path);
  changes_.Announce(entry.dependency_key);
}

void PathCache::Refresh(absl::FunctionRef<bool(const Path&)> affected) {
  std::vector<PathKey> due;
  {
    const MutexLock lock(mutex_);
    for (const auto& [key, entry] : entries_) {
      if (affected(entry.path)) due.push_back(key);
    }
  }
  for (const PathKey& key : due) Resolve(key, false);
}

void PathCache::Maintain(absl::Time now) {
  std::vector<PathKey> due;
  {
    const MutexLock lock(mutex_);
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto at = next++;
      Entry& entry = at->second;
      const absl::Duration age = now - entry.checked;
      if (entry.used && age >= (entry.path.unreachable.empty() ? kCheckEvery : kRetryEvery)) {
        due.push_back(at->first);
        entry.used = false;
        entry.checked = now;
      } else if (!entry.used && age >= kForgetAfter) {
        changes_.Announce(entry.dependency_key);
        by_dependency_.erase(entry.dependency_key);
        entries_.erase(at);
      }
    }
  }
  for (const PathKey& key : due) Resolve(key, true);
}

}  // namespace flowtier
