// Carries what whole tables count while no daemon runs to the totals that it belongs to.

#ifndef FLOWTIER_CONTROLLER_STATS_RECOVERED_COUNTS_H_
#define FLOWTIER_CONTROLLER_STATS_RECOVERED_COUNTS_H_

#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "controller/stats/count_journal.h"
#include "datapath/translate/counters.h"
#include "offload/bpf/old_tables.h"

namespace flowtier {

// The notes that earlier daemons left. For one thread at a time.
class RecoveredCounts {
 public:
  // Takes hold of their maps; see OldTables::Hold. All must outlive it.
  RecoveredCounts(CountJournal& journal, OldTables& old_tables, int program, Counters& counters);

  // Before the first Harvest.
  void SetRules(const std::vector<RulePtr>& rules);

  // Lets go of everything once the old programs are gone, and their last counts are committed.
  void Harvest();

 private:
  Counts Read(const CountNote& note) const;
  void Credit(CounterKey total, Counts counts);

  CountJournal& journal_;
  const OldTables& old_tables_;
  Counters& counters_;
  std::vector<CountNote*> notes_;
  std::shared_ptr<const OldTables::Maps> maps_;
  absl::flat_hash_map<uint64_t, RulePtr> rules_;
  std::optional<uint64_t> finished_at_;  // The journal's Committed, at the last harvest.
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_STATS_RECOVERED_COUNTS_H_
