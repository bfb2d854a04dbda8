// WriteHistory: what makes a write safe to retry, which is each owner's revision and the results of
// recent requests. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_CONFIG_WRITE_HISTORY_H_
#define FLOWTIER_CONTROLLER_CONFIG_WRITE_HISTORY_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "controller/config/transaction.h"

namespace flowtier {

struct WriteOutcome {
  uint64_t revision = 0;
  WriteCounts counts;
  std::vector<std::string> ports;  // Those that were put.
};

class WriteHistory {
 public:
  static constexpr size_t kRequests = 1 << 16;
  static constexpr size_t kSpareOwners = 4096;

  struct Request {
    std::string owner;
    std::string id;
    WriteOutcome outcome;
  };

  // By owner. As changes, a zero forgets one.
  using Revisions = std::map<std::string, uint64_t>;

  const Revisions& AllRevisions() const { return revisions_; }
  void SetRevisions(const Revisions& changes) {
    for (const auto& [owner, revision] : changes) {
      (owner == kForgotten ? highest_forgotten_ : revisions_[owner]) = revision;
      if (revision == 0) revisions_.erase(owner);
    }
  }

  // The next three take the changes that are yet to be set.

  uint64_t Revision(const std::string& owner, const Revisions& changes = {}) const {
    for (const Revisions* revisions : {&changes, &revisions_}) {
      if (const auto found = revisions->find(owner); found != revisions->end())
        return found->second;
    }
    return 0;
  }

  // To above all that the owner may have had before it was forgotten.
  void Advance(const std::string& owner, Revisions& changes) const {
    const uint64_t revision = Revision(owner, changes);
    changes[owner] = (revision != 0 ? revision : highest_forgotten_) + 1;
  }

  // Some clients have an owner for each container, so now and then the owners that have nothing
  // left go back to zero. It comes last.
  void ForgetIdleOwners(const Config& config, Revisions& changes) {
    if (revisions_.size() < review_at_) return;
    const auto present = config.Owners();
    uint64_t& highest = changes[kForgotten] = highest_forgotten_;
    for (const auto& [owner, revision] : revisions_) {
      if (!present.contains(owner) && changes.emplace(owner, 0).second)
        highest = std::max(highest, revision);
    }
    review_at_ = 2 * present.size() + kSpareOwners;
  }

  const WriteOutcome* Find(const std::string& owner, const std::string& request_id) const {
    const auto found = results_.find(Key(owner, request_id));
    return found == results_.end() ? nullptr : &found->second;
  }

  void Remember(Request request) {
    if (order_.size() == kRequests) {
      results_.erase(order_.front());
      order_.pop_front();
    }
    results_[order_.emplace_back(request.owner, request.id)] = std::move(request.outcome);
  }

 private:
  static constexpr char kForgotten[] = "\n";  // No owner can have this name.

  using Key = std::pair<std::string, std::string>;

  Revisions revisions_;
  uint64_t highest_forgotten_ = 0;
  size_t review_at_ = kSpareOwners;
  absl::flat_hash_map<Key, WriteOutcome> results_;
  std::deque<Key> order_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_CONFIG_WRITE_HISTORY_H_
