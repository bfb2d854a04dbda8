// HeldTable: one table of rules that the BPF tiers hold whole, with its outcomes and its counts.
// For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_WHOLE_HELD_TABLE_H_
#define FLOWTIER_CONTROLLER_WHOLE_HELD_TABLE_H_

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "controller/stats/count_journal.h"
#include "controller/whole/outcomes.h"
#include "datapath/translate/counters.h"
#include "offload/bpf/datapath.h"

namespace flowtier {

// All must outlive their users.
struct WholeTableParts {
  const BpfDatapath& bpf;
  CountJournal& journal;
  Counters& counters;
  const TierList& tiers;
};

class HeldTable {
 public:
  // With all the table's rules, as changes that have yet to be closed. Any thread may call it,
  // for a place that is its alone.
  static absl::StatusOr<std::unique_ptr<HeldTable>> Create(const WholeTableParts& parts,
                                                           uint32_t place, uint8_t number,
                                                           const Classifier& rules);

  uint32_t Place() const { return place_; }
  uint8_t Number() const { return number_; }

  // A change is: these two, then WordFor stored to each port that it serves, then
  // Published. The first returns false if there is no room, and the table must then be withdrawn.
  bool Change(absl::Span<const RulePtr> removed, absl::Span<const RulePtr> added);
  // With `replan`, something other than its own rules has changed too. False if it has worn out:
  // a new table would have room for outcomes that this one has not.
  bool Close(const Pipeline& pipeline, const Pipeline::Bridge& bridge, bool replan);
  ft_whole WordFor(PortNumber number) const { return table_->For(number); }
  void Published();

  bool CrossesBridges() const { return crosses_bridges_; }
  bool Serves(PortId port) const { return ports_.contains(port); }
  // Whether the packets of one of its rules have any outcome there.
  bool Serves(const Rule& rule, PortId port) const;
  // For a packet that meets `rule` there, or with null none. An error says why it has none.
  absl::StatusOr<const Outcome*> OutcomeOf(const Rule* rule, const FlowKey& key) const;

  // Between them, these bring the counters up to date. The first reads only the rules that have an
  // idle timeout. The second waits for memory for each rule, if any packet has come, and calls
  // `between` where other calls may be made.
  void Harvest();
  void HarvestRules(absl::FunctionRef<void()> between = [] {});
  // Once a round; see PackedTable.
  void Reorder() { table_->Reorder(); }
  // Frees some of what no program can still be using, settles some of the entries that all of
  // them know by now, and compacts. Returns whether there is more to do.
  bool Sweep();

  // Once no port has its word. When it is Drained, it holds none of the kernel's memory.
  void Withdraw();
  bool Drained() const { return withdrawn_ && emptied_ == rules_.size() && turnovers_.empty(); }

 private:
  using Id = WholeTable::Id;

  struct RuleEntry {
    RulePtr rule;  // Null if the id is free, or has an outcome.
    Counts read;
    CountNote* note = nullptr;
  };

  struct OutcomeEntry {
    Outcome outcome;
    StepStore::List* steps;
    Counts read;
    std::vector<CountNote*> notes;
  };

  // The entries that one generation has removed, and those that it has added.
  struct Turnover {
    std::vector<Id> removed;
    std::vector<Id> added;
    GracePeriods::Ticket ticket = 0;
    std::optional<uint64_t> harvested_at;  // The journal's Committed, when they were unlinked.

    // How far the sweeps have come.
    size_t unlinked = 0;
    size_t freed = 0;
    size_t settled = 0;
  };

  HeldTable(const WholeTableParts& parts, uint32_t place, uint8_t number)
      : parts_(parts),
        place_(place),
        number_(number),
        table_(std::make_unique<WholeTable>(*parts.bpf.maps, parts.bpf.table->Memory(), place)) {}

  absl::StatusOr<Id> AddRule(const RulePtr& rule);
  // Unset if there is no room.
  std::optional<Id> AddOutcome(Outcome outcome);
  void Remove(Id id);
  void Replan(const Pipeline& pipeline, const Pipeline::Bridge& bridge);
  uint32_t ClassOf(const Rule* rule) const;
  CountNote* Note(CounterKey total, Id id) const;
  void Harvest(Id id, RuleEntry& entry);
  void Harvest(Id id, OutcomeEntry& entry);
  void Free(Id id);

  const WholeTableParts parts_;
  const uint32_t place_;
  const uint8_t number_;
  const std::unique_ptr<WholeTable> table_;
  ActionClasses classes_;

  // These two also have the entries that are departing.
  std::vector<RuleEntry> rules_;  // By id.
  absl::flat_hash_map<Id, OutcomeEntry> outcomes_;
  absl::flat_hash_set<Id> with_idle_timeout_;
  uint64_t busy_harvests_ = 0;  // Of an outcome, that have found packets.
  uint64_t rules_read_at_ = 0;  // Their count, when the rules were last all read.

  // As last planned.
  FlowKey matched_;
  bool crosses_bridges_ = false;
  bool ran_out_ = false;       // Of memory or subtables.
  bool has_sufficed_ = false;  // For some plan.
  absl::flat_hash_map<Outcome::Identity, Id> planned_;
  absl::flat_hash_map<ClassAtPort, std::string> refusals_;
  absl::flat_hash_set<ClassAtPort> served_;
  absl::flat_hash_set<PortId> ports_;

  Turnover open_;
  std::deque<Turnover> turnovers_;
  bool withdrawn_ = false;
  size_t emptied_ = 0;  // Since then, how far its rules have been removed.
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_WHOLE_HELD_TABLE_H_
