// WholeTables: finds the blocklists and routing tables among the rules, and has the BPF tiers hold
// them whole, at most one for each bridge. For the holder of the controller's lock.

#ifndef FLOWTIER_CONTROLLER_WHOLE_WHOLE_TABLES_H_
#define FLOWTIER_CONTROLLER_WHOLE_WHOLE_TABLES_H_

#include <bitset>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "controller/config/transaction.h"
#include "controller/whole/held_table.h"
#include "controller/whole/table_profile.h"
#include "datapath/base/fair_mutex.h"
#include "datapath/translate/translate.h"

namespace flowtier {

// A table that is large enough to be considered.
struct LargeTableView {
  std::string bridge;
  uint8_t table;
  size_t rules;
  std::string why_not;  // Empty if it is held whole.
};

class WholeTables {
  struct Bridge {
    std::map<uint8_t, TableProfile> large;
    std::shared_ptr<HeldTable> held;
    std::optional<uint8_t> wanted;  // The table that it should hold, and does not yet.
    bool other_tables_changed = false;
    absl::Status failure;  // Of the last attempt to hold one.
  };

 public:
  // New tables for the bridges that a write changes much, which no port has yet.
  class Prepared {
   public:
    RuleChangesMap since;  // What other writes have changed after them.

   private:
    friend class WholeTables;
    std::map<std::string, Bridge> bridges_;
  };

  WholeTables(FairMutex& lock, const WholeTableParts& parts, size_t most_rules)
      : lock_(lock), parts_(parts), most_rules_(most_rules) {}

  // For a write whose rules have their ids. It does most of its work without the lock. What an
  // Update has not taken must be discarded.
  Prepared Prepare(const Config& after, const RuleChangesMap& rules);
  void Discard(Prepared& prepared);

  // Follows a new pipeline. `rules` has each bridge whose rules differ from the last one's, and
  // `surroundings` says whether any port, group or meter does.
  void Update(const Pipeline& pipeline, const RuleChangesMap& rules, bool surroundings,
              Prepared* prepared = nullptr);

  // Whether a rule's packets from a port need no flow.
  bool Serves(const RuleAtPort& source) const;

  // Brings the counters up to date. The counts of the tables' own rules take long to read, so most
  // are left for the second, which yields.
  void Harvest();
  void HarvestRules();
  // The first, and now and then the second. It also frees what has drained, and yields.
  void Maintain(absl::Time now);

  std::vector<LargeTableView> View() const;

  // Adds a note to each visit of a large table. Returns the packet's outcome, or null.
  const Outcome* Explain(const FlowKey& key, std::vector<TableVisit>& visits) const;

 private:
  static void Profile(const Tables& tables, std::map<uint8_t, TableProfile>& large);
  void Count(const Pipeline& pipeline, const std::string& name, const RuleChanges& changes);
  std::optional<uint8_t> Choose(const Bridge& bridge, const HeldTable* held) const;
  void Follow(const std::string& name, const RuleChanges& changes);
  void Close(const Pipeline& pipeline, const std::string& name, bool replan);
  absl::StatusOr<uint32_t> FindPlace(const HeldTable* to_replace = nullptr);
  void SetPorts(const Pipeline& pipeline);
  std::vector<std::shared_ptr<HeldTable>> AllTables() const;
  void Sweep();
  std::string WhyNot(const Bridge& bridge, uint8_t table) const;

  FairMutex& lock_;
  const WholeTableParts parts_;
  const size_t most_rules_;
  std::map<std::string, Bridge> bridges_;  // Those with a large table.
  absl::flat_hash_map<PortId, const HeldTable*> ports_;
  std::vector<std::shared_ptr<HeldTable>> replaced_;  // Ports may still have them.
  std::vector<std::shared_ptr<HeldTable>> draining_;
  std::bitset<FT_WHOLE_TABLES> reserved_;  // Places of tables that are being prepared.
  absl::Time rules_due_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_WHOLE_WHOLE_TABLES_H_
