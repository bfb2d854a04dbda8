// StateStore: all that has been written to the switch, on disk. For one thread at a time.
//
// Entities are stored as the API's messages, whose meaning never changes.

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

namespace flowtier {

class StateStore {
 public:
  struct Contents {
    Config config;
    std::vector<RulePtr> rules;  // All of the config's.
    uint64_t revision = 0;
    WriteHistory history;
  };

  struct Change {
    const Config& before;
    const Transaction& transaction;
    uint64_t revision;
    std::map<std::string, uint64_t> owner_revisions;  // Those that change. Zero forgets one.
    std::optional<WriteHistory::Request> request;
  };

  static absl::StatusOr<StateStore> Open(const std::filesystem::path& directory);

  // Random, from when it was made.
  const std::string& Id() const { return id_; }

  // Before any Commit. `now` is the controller's time, in which rules get their ages.
  absl::StatusOr<Contents> Load(absl::Time now);

  // On return it is on disk, and new rules have their ids. On failure nothing has changed.
  absl::Status Commit(const Change& change, absl::Time now);

 private:
  explicit StateStore(Database database) : database_(std::move(database)) {}

  absl::Status LoadEntities(Config& config);
  absl::Status LoadResources(Config& config);
  absl::Status LoadRules(Contents& contents, absl::Time now);
  absl::Status LoadHistory(WriteHistory& history);
  absl::Status WriteEntities(const Config& before, const Config& after);
  absl::Status WriteResources(const Config& before, const Config& after);
  absl::Status WriteRules(const RuleChangesMap& changes, absl::Time now);
  absl::Status AddRules(const std::string& bridge, absl::Span<const RulePtr> rules, absl::Time now);
  absl::Status WriteHistoryOf(const Change& change);

  Database database_;
  std::string id_;
  uint64_t last_rule_id_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_STORE_STORE_H_
