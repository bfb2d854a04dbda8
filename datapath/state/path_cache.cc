#include "datapath/state/path_cache.h"

#include <vector>

namespace flowtier {
namespace {

constexpr size_t kMostPaths = 1 << 16;
constexpr absl::Duration kCheckEvery = absl::Seconds(5);
constexpr absl::Duration kRetryEvery = absl::Seconds(1);
constexpr absl::Duration kForgetAfter = absl::Seconds(60);

}  // namespace

std::pair<Path, std::optional<Tie>> PathCache::Find(IpAddress remote, IpAddress local) {
  const std::lock_guard lock(mutex_);
  const Ends ends = {remote, local};
  auto found = entries_.find(ends);
  if (found == entries_.end()) {
    Path path = resolver_({remote, local});
    if (entries_.size() == kMostPaths) return {std::move(path), std::nullopt};
    found = entries_.emplace(ends, Entry{absl::HashOf(ends), std::move(path)}).first;
    by_topic_[found->second.topic] = ends;
  }
  found->second.used = true;
  return {found->second.path, changes_.TieTo(Tie::Kind::kPath, found->second.topic, nullptr)};
}

void PathCache::Renew(const Tie& tie) {
  const std::lock_guard lock(mutex_);
  const auto found = by_topic_.find(tie.topic);
  if (found != by_topic_.end()) entries_.at(found->second).used = true;
}

// It takes the lock for each, so that workers never wait for more than one answer.
void PathCache::Resolve(const Ends& ends, bool in_use) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(ends);
  if (found == entries_.end()) return;
  Entry& entry = found->second;
  Path path = resolver_({ends.first, ends.second, &entry.path, in_use});
  if (path == entry.path) return;
  entry.path = std::move(path);
  changes_.Announce(entry.topic);
}

void PathCache::Refresh(absl::FunctionRef<bool(const Path&)> affected) {
  std::vector<Ends> due;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [ends, entry] : entries_) {
      if (affected(entry.path)) due.push_back(ends);
    }
  }
  for (const Ends& ends : due) Resolve(ends, false);
}

void PathCache::Maintain(absl::Time now) {
  std::vector<Ends> due;
  {
    const std::lock_guard lock(mutex_);
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto at = next++;
      Entry& entry = at->second;
      const absl::Duration age = now - entry.checked;
      if (entry.used && age >= (entry.path.unreachable.empty() ? kCheckEvery : kRetryEvery)) {
        due.push_back(at->first);
        entry.used = false;
        entry.checked = now;
      } else if (!entry.used && age >= kForgetAfter) {
        changes_.Announce(entry.topic);
        by_topic_.erase(entry.topic);
        entries_.erase(at);
      }
    }
  }
  for (const Ends& ends : due) Resolve(ends, true);
}

}  // namespace flowtier
