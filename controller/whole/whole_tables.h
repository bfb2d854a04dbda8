// WholeTables: finds the blocklists and routing tables among the rules, and has the BPF tiers hold
// them whole, at most one for each bridge. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_WHOLE_WHOLE_TABLES_H_
#define FLOWTIER_CONTROLLER_WHOLE_WHOLE_TABLES_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "controller/config/transaction.h"
#include "controller/whole/held_table.h"
#include "controller/whole/table_profile.h"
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
 public:
  WholeTables(const WholeTableParts& parts, size_t most_rules)
      : parts_(parts), most_rules_(most_rules) {}

  // Follows a new pipeline. `rules` has each bridge whose rules differ from the last one's, and
  // `surroundings` says whether any port, group or meter does.
  void Update(const Pipeline& pipeline, const RuleChangesMap& rules, bool surroundings);

  // Whether a rule's packets from a port need no flow.
  bool Serves(const RuleAtPort& source) const;

  // Brings the counters up to date, and frees what has drained. The counts of the tables' own rules
  // take long to read, so most are left for the second.
  void Harvest();
  void HarvestRules();
  // The first, and now and then the second.
  void Maintain(absl::Time now);

  std::vector<LargeTableView> View() const;

  // Adds a note to each visit of a large table. Returns the packet's outcome, or null.
  const Outcome* Explain(const FlowKey& key, std::vector<TableVisit>& visits) const;

 private:
  struct Bridge {
    std::map<uint8_t, TableProfile> large;
    std::unique_ptr<HeldTable> held;
    std::optional<uint8_t> wanted;  // The table that it should hold, and does not yet.
    bool other_tables_changed = false;
    absl::Status failure;  // Of the last attempt to hold one.
  };

  void Count(const Pipeline& pipeline, const std::string& name, const RuleChanges& changes);
  std::optional<uint8_t> Choose(const Bridge& bridge) const;
  void Follow(const std::string& name, const RuleChanges& changes);
  void Close(const Pipeline& pipeline, const std::string& name, bool replan);
  absl::StatusOr<uint32_t> FindPlace() const;
  void SetPorts(const Pipeline& pipeline);
  void Sweep();
  std::string WhyNot(const Bridge& bridge, uint8_t table) const;

  const WholeTableParts parts_;
  const size_t most_rules_;
  std::map<std::string, Bridge> bridges_;  // Those with a large table.
  absl::flat_hash_map<PortId, const HeldTable*> ports_;
  std::vector<std::unique_ptr<HeldTable>> replaced_;  // Ports may still have them.
  std::vector<std::unique_ptr<HeldTable>> draining_;
  absl::Time rules_due_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_WHOLE_WHOLE_TABLES_H_
