// Transaction: one owner's changes, staged on a copy of the Config. It decides what is allowed and
// keeps track of what differs, and touches nothing else: dropping it undoes it. After an error it
// must be dropped.

#ifndef FLOWTIER_CONTROLLER_CONFIG_TRANSACTION_H_
#define FLOWTIER_CONTROLLER_CONFIG_TRANSACTION_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "controller/config/config.h"
#include "controller/config/rule_changes.h"
#include "controller/config/validation.h"

namespace flowtier {

struct WriteOptions {
  std::string owner;
  std::string request_id;
  std::optional<uint64_t> expected_revision;
  bool validate_only = false;
  bool force = false;
  bool every_owner = false;  // Like force, but not for devices.
  // It is on disk within a second. Until then a power loss may undo it, and so may a kill if it is
  // large or follows a large one.
  bool sync_later = false;
};

struct WriteCounts {
  uint64_t added = 0;
  uint64_t changed = 0;
  uint64_t removed = 0;
  uint64_t unchanged = 0;

  bool Any() const { return added + changed + removed > 0; }
};

class Transaction {
 public:
  // With kRenew, a rule replaces even its like, and so starts its counters and timers afresh.
  enum class Put : uint8_t { kInsert, kUpsert, kRenew };

  struct Scope {
    bool bridges = false;
    bool ports = false;
    bool rules = false;
    std::set<std::string> within;  // Bridges; with none, all.
    bool every_owner = false;
    std::set<ResourceKind> resources;
  };

  // With `force`, other owners' entities count as this owner's, except to Reconcile.
  Transaction(const Config& base, std::string owner, bool force, absl::Time now)
      : base_(base), config_(base), owner_(std::move(owner)), force_(force), now_(now) {}

  // Puts what follows in the name of another owner. It takes `force`.
  absl::Status ActAs(const std::string& owner);

  absl::Status PutBridge(BridgeSpec spec, Put put);
  absl::Status DeleteBridge(const std::string& name);

  // `index` is the caller's, for blaming a failure that shows only when the device is taken.
  absl::Status PutPort(PortSpec spec, Put put, size_t index);
  absl::Status DeletePort(const std::string& name);
  absl::Status DeletePorts(const PortFilter& filter);

  // The rule must be valid.
  absl::Status PutRule(const std::string& bridge, RuleSpec spec, Put put) {
    return PutRule(bridge, std::make_shared<Rule>(std::move(spec)), put, nullptr);
  }
  // The same for a new Rule, which gets its owner and age here. `found` is set to the one that had
  // its key, or null.
  absl::Status PutRule(const std::string& bridge, const std::shared_ptr<Rule>& fresh, Put put,
                       RulePtr* found);
  absl::Status DeleteRule(const std::string& bridge, const RuleSpec& key);
  absl::Status DeleteRules(const std::string& bridge, const RuleFilter& filter);

  // Of those that it may change.
  absl::StatusOr<std::vector<RulePtr>> SelectRules(const std::string& bridge,
                                                   const RuleFilter& filter);

  // The spec must be valid.
  absl::Status PutResource(const std::string& bridge, ResourceSpec spec, Put put);
  absl::Status DeleteResource(const ResourceKey& key);
  absl::Status DeleteResources(ResourceKind kind, const std::string& bridge);

  // Adds a learned rule as it is, unless its bridge or teacher has gone or another owner has its
  // key.
  void Learn(const std::string& bridge, const RulePtr& rule, const RulePtr& teacher = nullptr);

  // Deletes what the owner has in the scope and has not put in this transaction. It comes last.
  absl::Status Reconcile(const Scope& scope);

  // After all else. Deletes the learned rules that go with their teachers, and checks the whole.
  absl::Status Finish();

  // After Finish. Gives it the result that it would have had on `next`, which other writes have
  // made of its base. False, and it must be dropped, if they have changed something that it has
  // read or written. It costs what those have changed, whatever its own size.
  bool Rebase(const Config& next, const RuleChangesMap& meanwhile);

  // How many rules it has looked at, roughly, which is what staging it again would cost.
  size_t Work() const { return work_; }
  // If so, Finish may look at all the rules of a bridge.
  bool RemovesTeacher() const { return removes_teacher_; }

  const Config& Base() const { return base_; }
  const Config& Staged() const { return config_; }
  const RuleChangesMap& Rules() const { return rules_; }
  RuleChangesMap TakeRules() { return std::move(rules_); }  // After all else.
  const std::map<std::string, size_t>& PortsPut() const {
    return ports_put_;
  }  // With their indices.
  WriteCounts Count() const;
  // Those who have gained, lost or had a change to anything.
  std::set<std::string> OwnersAffected() const;

 private:
  // Rules that it has looked for, other than by their keys.
  struct Selection {
    std::optional<std::string> bridge;  // Unset for all.
    RuleFilter filter;
    std::string owner;  // Empty for all.
    bool learned_too = true;
  };

  std::string ChangeableOwner() const { return force_ ? "" : owner_; }  // Empty for all.
  std::vector<RulePtr> Select(const BridgeConfig& bridge, Selection selection);
  absl::Status CheckRoom() const;
  bool Conflicts(const std::string& bridge, const RuleChanges& others) const;
  bool HasChosenNamedNumber(const Config& next) const;
  bool ReliesOnSamePorts(const Config& next) const;
  bool MayChange(const std::string& owner) const { return force_ || owner == owner_; }
  absl::Status CheckOwner(absl::string_view what, const std::string& owner) const;
  absl::Status CheckPut(absl::string_view what, const std::string& owner, Put put) const;
  absl::StatusOr<const BridgeConfig*> GetBridge(const std::string& name) const;
  absl::StatusOr<PortNumber> ChooseNumber(const PortSpec& spec, const BridgeConfig& bridge) const;
  absl::StatusOr<PortId> ChooseId(const std::string& name);
  absl::Status CheckResources() const;
  void DeleteOrphans(const std::string& bridge);
  void AddRule(const std::string& bridge, const RulePtr& rule);
  void RemoveRule(const std::string& bridge, const RulePtr& rule);

  Config base_;
  std::vector<Config> earlier_bases_;  // As originals, they must outlive changes to their copy.
  Config config_;
  std::string owner_;
  bool force_;
  const absl::Time now_;

  RuleChangesMap rules_;
  int64_t rules_gained_ = 0;
  absl::flat_hash_set<const Rule*> rules_kept_;  // Put just as the base has them.
  std::map<std::string, size_t> ports_put_;
  std::set<ResourceKey> resources_put_;
  std::set<std::string> bridges_put_;
  std::set<std::string> bridges_used_;  // By something that was put.

  // What a Rebase goes by.
  std::vector<Selection> selections_;
  // Put and then removed, each in its bridge, which leaves no other trace.
  std::vector<std::pair<std::string, RulePtr>> rules_undone_;
  absl::flat_hash_set<const Rule*> teachers_;  // Of the rules that it has learned.
  bool touches_entities_ = false;              // Other than rules.
  bool removes_teacher_ = false;               // Whose learned rules are to go with it.
  size_t work_ = 0;
};

// Whether the daemon's memory limits allow so many more bytes, and leave it some to go on with.
absl::Status CheckRoomForWrite(size_t bytes);

// Owners, like the other names here, end up in logs and on terminals.

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_CONFIG_TRANSACTION_H_
