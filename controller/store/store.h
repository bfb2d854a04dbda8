// StateStore: all that has been written to the switch, on disk. For one thread at a time.
//
// Entities are stored as the API's messages, whose meaning never changes.
//
// SQLite has one transaction at a time, and a million rules take seconds. So a large write goes
// first into a draft, in many transactions between which other writes can commit. A draft lists the
// rules that it has added and those that it is to remove. Until it is committed the first do not
// count, and from then on the second. Purging it deletes those that do not.
//
// A large write that need not be synced goes into the backlog, and is stored in that way later.

#ifndef FLOWTIER_CONTROLLER_STORE_STORE_H_
#define FLOWTIER_CONTROLLER_STORE_STORE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "controller/config/transaction.h"
#include "controller/config/write_history.h"
#include "controller/store/database.h"
#include "controller/store/write_backlog.h"
#include "datapath/base/fair_mutex.h"

namespace flowtier {

class StateStore {
 public:
  struct Contents {
    Config config;
    std::vector<RulePtr> rules;  // All of the config's.
    uint64_t revision = 0;
    WriteHistory history;
    std::vector<Draft::Id> drafts;  // Those that have yet to be purged.
  };

  static absl::StatusOr<StateStore> Open(const std::filesystem::path& directory);

  // Random, from when it was made.
  const std::string& Id() const { return id_; }

  // Before any Commit. `now` is the controller's time, in which rules get their ages.
  absl::StatusOr<Contents> Load(absl::Time now);

  // On return it is on disk, or without `sync` perhaps only in the backlog, and new rules have
  // their ids. On failure nothing has changed. It takes the draft along if it goes into the
  // backlog.
  absl::Status Commit(StoreChange& change, absl::Time now);

  const WriteBacklog& GetBacklog() const { return backlog_; }

  // `lock` is what guards the store. The calls that take it yield it.

  // Takes all that has been committed so far to the disk.
  absl::Status Sync(absl::Time now, FairMutex& lock);

  // For a large change. With `sync`, or if the backlog will not have it, this writes the draft.
  // Purge that in the end, even after a failure, unless Commit has taken it.
  absl::Status Prepare(const RuleChangesMap& rules, bool sync, std::optional<Draft>& draft,
                       absl::Time now, FairMutex& lock);
  // Once it has been committed, or is sure not to be.
  absl::Status Purge(Draft::Id draft, FairMutex& lock, bool sync = true);

 private:
  using Enough = absl::FunctionRef<bool()>;

  explicit StateStore(Database database) : database_(std::move(database)) {}

  absl::Status LoadEntities(Config& config);
  absl::Status LoadResources(Config& config);
  absl::Status LoadRules(Contents& contents, absl::Time now);
  absl::Status LoadHistory(WriteHistory& history);
  absl::Status WriteEntities(const Config& before, const Config& after);
  absl::Status WriteResources(const Config& before, const Config& after);
  uint64_t TakeIds(const RuleChangesMap& rules);
  bool HasDiskFor(size_t rules) const;
  absl::Status Write(const StoreChange& change, absl::Time now);
  absl::Status WriteRules(const RuleChangesMap& changes, absl::Time now);
  // These three stop early once `enough` says so. The first returns how many it has added, and the
  // others make one transaction.
  absl::StatusOr<size_t> AddRules(const Draft::Added& added, absl::Time now, Enough enough);
  absl::Status WriteSomeOf(Draft& draft, bool sync, absl::Time now, Enough enough);
  absl::Status WriteSomeOfBacklog(absl::Time now, Enough enough);
  absl::Status NoteInDraft(Draft::Id draft, bool removed, absl::Span<const IdRange> ranges);
  absl::Status SaveLastId();
  absl::Status WriteHistoryOf(const StoreChange& change);

  Database database_;
  std::string id_;
  uint64_t last_rule_id_ = 0;
  WriteBacklog backlog_;
  std::vector<Draft::Id> to_purge_;  // That have left the backlog.
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_STORE_STORE_H_
