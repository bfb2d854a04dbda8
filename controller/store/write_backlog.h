// WriteBacklog: the writes that are in force and have yet to be stored, in their order. For one
// thread at a time.

#ifndef FLOWTIER_CONTROLLER_STORE_WRITE_BACKLOG_H_
#define FLOWTIER_CONTROLLER_STORE_WRITE_BACKLOG_H_

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "controller/config/config.h"
#include "controller/config/write_history.h"
#include "controller/store/draft.h"

namespace flowtier {

// What one turn at the store changes.
struct StoreChange {
  Config before;
  Config after;
  std::shared_ptr<const RuleChangesMap> rules;
  uint64_t revision;
  WriteHistory::Revisions owner_revisions;  // Those that change.
  std::vector<WriteHistory::Request> requests;
  std::optional<Draft> draft;  // Of those rules, if they are many.
  bool sync = true;            // Otherwise only Sync, or a later change, takes it to the disk.
};

class WriteBacklog {
 public:
  // So many take a few tenths of a second to store.
  static constexpr size_t kMostRules = 1 << 17;

  bool Empty() const { return changes_.empty(); }
  uint64_t LastRevision() const { return changes_.back().revision; }
  // When its oldest change came. With none, long ago.
  absl::Time Since() const { return Empty() ? absl::InfinitePast() : changes_.front().pushed; }
  size_t Rules() const { return rules_; }
  bool HasWriteOf(const std::string& owner) const;
  bool HasRoomFor(size_t rules) const;

  // It takes changes to rules, groups, meters and zones.
  bool Takes(const StoreChange& change) const;
  // Whether the store would make sense with this change, and with any part of the backlog.
  bool LetsPass(const StoreChange& change) const;

  // It must have a draft.
  void Push(StoreChange change, absl::Time now);
  StoreChange& Front() { return changes_.front(); }
  void Pop();

 private:
  struct Entry : StoreChange {
    absl::Time pushed;
  };

  std::deque<Entry> changes_;
  size_t rules_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_STORE_WRITE_BACKLOG_H_
