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

  const std::map<std::string, uint64_t>& Revisions() const { return revisions_; }
  uint64_t Revision(const std::string& owner) const {
    const auto found = revisions_.find(owner);
    return found == revisions_.end() ? 0 : found->second;
  }
  void SetRevisions(const std::map<std::string, uint64_t>& revisions) {
    for (const auto& [owner, revision] : revisions) {
      (owner == kForgotten ? highest_forgotten_ : revisions_[owner]) = revision;
      if (revision == 0) revisions_.erase(owner);
    }
  }

  // Above all that the owner may have had before it was forgotten.
  uint64_t NextRevision(const std::string& owner) const {
    return (revisions_.contains(owner) ? Revision(owner) : highest_forgotten_) + 1;
  }

  // What a transaction gives to SetRevisions. Some clients have an owner for each container, so now
  // and then the owners that have nothing left go back to zero.
  std::map<std::string, uint64_t> RevisionsAfter(const Transaction& transaction) {
    std::map<std::string, uint64_t> changed;
    if (revisions_.size() >= review_at_) {
      const auto present = transaction.Staged().Owners();
      uint64_t& highest = changed[kForgotten] = highest_forgotten_;
      for (const auto& [owner, revision] : revisions_) {
        if (present.contains(owner)) continue;
        changed[owner] = 0;
        highest = std::max(highest, revision);
      }
      review_at_ = 2 * present.size() + kSpareOwners;
    }
    for (const std::string& owner : transaction.OwnersAffected())
      changed[owner] = NextRevision(owner);
    return changed;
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

  std::map<std::string, uint64_t> revisions_;
  uint64_t highest_forgotten_ = 0;
  size_t review_at_ = kSpareOwners;
  absl::flat_hash_map<Key, WriteOutcome> results_;
  std::deque<Key> order_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_CONFIG_WRITE_HISTORY_H_
