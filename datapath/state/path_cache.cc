#include "datapath/state/path_cache.h"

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
    Path path = resolver_(key);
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

void PathCache::Clear() {
  const MutexLock lock(mutex_);
  for (const auto& [dependency_key, key] : by_dependency_) changes_.Announce(dependency_key);
  by_dependency_.clear();
  entries_.clear();
}

void PathCache::CheckEach(const Paths& paths, bool in_use, Check check) {
  for (const auto& [key, was] : paths) {
    Path path = check(key, was, in_use);
    const MutexLock lock(mutex_);
    const auto found = entries_.find(key);
    if (found == entries_.end() || found->second.path == path) continue;
    found->second.path = std::move(path);
    changes_.Announce(found->second.dependency_key);
  }
}

void PathCache::Refresh(absl::FunctionRef<bool(const Path&)> affected, Check check) {
  Paths due;
  {
    const MutexLock lock(mutex_);
    for (const auto& [key, entry] : entries_) {
      if (affected(entry.path)) due.emplace_back(key, entry.path);
    }
  }
  CheckEach(due, /*in_use=*/false, check);
}

void PathCache::Maintain(absl::Time now, Check check) {
  Paths due;
  {
    const MutexLock lock(mutex_);
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto at = next++;
      Entry& entry = at->second;
      const absl::Duration age = now - entry.checked;
      if (entry.used && age >= (entry.path.unreachable.empty() ? kCheckEvery : kRetryEvery)) {
        due.emplace_back(at->first, entry.path);
        entry.used = false;
        entry.checked = now;
      } else if (!entry.used && age >= kForgetAfter) {
        changes_.Announce(entry.dependency_key);
        by_dependency_.erase(entry.dependency_key);
        entries_.erase(at);
      }
    }
  }
  CheckEach(due, /*in_use=*/true, check);
}

}  // namespace flowtier
