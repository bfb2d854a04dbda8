// Accounts: carries the ledger's totals and the rules' counts from one daemon to the next, and
// feeds the ledger what the workers and the BPF programs count apart from flows. For one thread at
// a time.

#ifndef FLOWTIER_CONTROLLER_STATS_ACCOUNTS_H_
#define FLOWTIER_CONTROLLER_STATS_ACCOUNTS_H_

#include <array>
#include <cstdint>
#include <vector>

#include "controller/config/transaction.h"
#include "controller/stats/map_counters.h"
#include "datapath/afxdp/workers.h"
#include "offload/bpf/programs.h"
#include "offload/restart/tally.h"

namespace flowtier {

class Accounts {
 public:
  struct Totals {
    std::array<uint64_t, kAllTiers.size() + 1> decided{};  // By TierKind.
    DropCounts drops;
    uint64_t misses_to_host = 0;
  };

  // Takes hold of the counters of earlier daemons' programs.
  Accounts(Tally& tally, Workers& workers, const BpfPrograms& programs);

  // Before all else. Starts from what the tally has.
  void Restore(const Config& config, const std::vector<RulePtr>& rules);

  // Commits all counts so far. `old_programs_done` lets go of earlier daemons' counters.
  void Save(const Config& config, bool old_programs_done);
  // As last saved, so that no total that has been shown is lost with the daemon.
  const Totals& Saved() const { return saved_; }

  // Forgets the counts of what is gone.
  void Forget(const RuleChangesMap& rules, const std::vector<PortId>& ports);

 private:
  void ReadProgramCounters();

  Tally& tally_;
  Workers& workers_;
  Ledger& ledger_;
  MapCounters counters_;
  MapCounters metered_sends_;
  uint64_t workers_packets_ = 0;
  Totals saved_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_STATS_ACCOUNTS_H_
