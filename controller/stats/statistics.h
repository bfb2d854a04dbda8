// Statistics: owns every count of the switch, and keeps each exact across a kill. For one thread at
// a time.
//
//   workers, and flows in tiers --+
//   the programs' own counters ---+--> Counters --Save--> PersistentCounters   (file `counts`)
//   earlier daemons' BPF maps ----+
//
// What counts in the kernel is read by difference. How far it has been read is noted in the
// FlowJournal (file `flows`), the CountJournal (file `tables`) or beside the totals, and Save
// commits all three files as one epoch.

#ifndef FLOWTIER_CONTROLLER_STATS_STATISTICS_H_
#define FLOWTIER_CONTROLLER_STATS_STATISTICS_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "controller/config/transaction.h"
#include "controller/stats/count_journal.h"
#include "controller/stats/map_counters.h"
#include "controller/stats/recovered_counts.h"
#include "datapath/afxdp/workers.h"
#include "offload/bpf/datapath.h"
#include "offload/tier_traits.h"

namespace flowtier {

class Statistics {
 public:
  struct Totals {
    PerTier<uint64_t> decided;
    DropCounts drops;
    uint64_t misses_to_host = 0;
  };

  // `store` tells the stored rules and ports from any others.
  static absl::StatusOr<std::unique_ptr<Statistics>> Open(const std::filesystem::path& directory,
                                                          uint64_t store);

  // For those that count.
  Counters& GetCounters() { return counters_; }
  FlowJournal& GetFlowJournal() { return *flow_journal_; }
  CountJournal& GetCountJournal() { return count_journal_; }

  // The last that the store has confirmed, by which to tell that it has since lost something.
  uint64_t& ConfirmedRevision() { return persistent_.StoreRevision(); }

  // From now on it also collects what these count apart from flows. It takes hold of earlier
  // daemons' maps, so call it while their programs are still attached.
  void Watch(BpfDatapath& bpf, const Workers& workers);

  // After Watch. The program of any daemon of this state directory counts in one of these.
  std::vector<uint32_t> CounterMapIds() const { return sources_->program_counters.MapIds(); }

  // Starts from the stored totals. Returns the notes of the flows that earlier daemons left.
  std::vector<FlowNote> Restore(const Config& config, const std::vector<RulePtr>& rules);

  // Collects what earlier daemons' whole tables have counted.
  void HarvestOldTables();

  // Commits all counts so far.
  void Save(const Config& config);
  // As last saved, so that no total that has been shown is lost with the daemon.
  const Totals& Saved() const { return saved_; }

  // Forgets the counts of what is gone.
  void Forget(const Rule& rule);
  void Forget(PortId port);

 private:
  struct Sources {
    const Workers& workers;
    const OldTables& old_tables;
    MapCounters program_counters;
    MapCounters port_counters;
    RecoveredCounts old_whole_tables;
    uint64_t workers_packets = 0;  // As last read.
  };

  Statistics(PersistentCounters persistent, std::unique_ptr<FlowJournal> flows, CountJournal tables)
      : persistent_(std::move(persistent)),
        flow_journal_(std::move(flows)),
        count_journal_(std::move(tables)) {}

  void Collect(Sources& sources);

  Counters counters_;
  PersistentCounters persistent_;
  const std::unique_ptr<FlowJournal> flow_journal_;
  CountJournal count_journal_;
  std::vector<FlowNote> recovered_ = flow_journal_->TakeInherited();  // Until Restore.
  std::optional<Sources> sources_;
  Totals saved_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_STATS_STATISTICS_H_
