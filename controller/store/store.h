// StateStore: all that has been written to the switch, on disk. For one thread at a time.
//
// Entities are stored as the API's messages, whose meaning never changes.
//
// SQLite has one transaction at a time, and a million rules take seconds. So a large write goes
// first into a draft, in many transactions between which other writes can commit. A draft lists the
// rules that it has added and those that it is to remove. Until it is committed the first do not
// count, and from then on the second. Purging it deletes those that do not.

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
#include "datapath/base/fair_mutex.h"

namespace flowtier {

class StateStore {
 public:
  using DraftId = uint64_t;

  struct Contents {
    Config config;
    std::vector<RulePtr> rules;  // All of the config's.
    uint64_t revision = 0;
    WriteHistory history;
    std::vector<DraftId> drafts;  // Those that have yet to be purged.
  };

  struct Change {
    const Config& before;
    const Config& after;
    const RuleChangesMap& rules;
    uint64_t revision;
    WriteHistory::Revisions owner_revisions;  // Those that change.
    std::vector<WriteHistory::Request> requests;
    std::optional<DraftId> draft;  // That has the rules already.
    bool sync = true;              // Otherwise only Sync, or a later change, takes it to the disk.
  };

  static absl::StatusOr<StateStore> Open(const std::filesystem::path& directory);

  // Random, from when it was made.
  const std::string& Id() const { return id_; }

  // Before any Commit. `now` is the controller's time, in which rules get their ages.
  absl::StatusOr<Contents> Load(absl::Time now);

  // On return it is on disk, and new rules have their ids. On failure nothing has changed.
  absl::Status Commit(const Change& change, absl::Time now);

  absl::Status Sync() { return database_.Sync(); }

  // `lock` is what guards the store. The calls that take it yield it.

  // Gives the new rules their ids. Purge the draft in the end, even if this fails.
  DraftId NewDraft() { return ++last_rule_id_; }
  absl::Status WriteDraft(DraftId draft, const RuleChangesMap& rules, absl::Time now,
                          FairMutex& lock);
  // Once it has been committed, or is sure not to be.
  absl::Status Purge(DraftId draft, FairMutex& lock);

 private:
  struct IdRange {
    uint64_t first;
    uint64_t last;
  };

  static std::vector<IdRange> RangesOf(absl::Span<const RulePtr> rules);

  explicit StateStore(Database database) : database_(std::move(database)) {}

  absl::Status LoadEntities(Config& config);
  absl::Status LoadResources(Config& config);
  absl::Status LoadRules(Contents& contents, absl::Time now);
  absl::Status LoadHistory(WriteHistory& history);
  absl::Status WriteEntities(const Config& before, const Config& after);
  absl::Status WriteResources(const Config& before, const Config& after);
  absl::Status WriteRules(const RuleChangesMap& changes, absl::Time now);
  // Stops early once `enough` says so. Returns how many it has added.
  absl::StatusOr<size_t> AddRules(const std::string& bridge, absl::Span<const RulePtr> rules,
                                  absl::Time now, absl::FunctionRef<bool()> enough);
  absl::Status NoteInDraft(DraftId draft, bool removed, absl::Span<const IdRange> ranges);
  absl::Status WriteHistoryOf(const Change& change);

  Database database_;
  std::string id_;
  uint64_t last_rule_id_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_STORE_STORE_H_
