// Dataplane: makes the workers, the kernel and the devices do what a Config says, and keeps them
// at it. It knows nothing of owners or requests. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_SWITCH_DATAPLANE_H_
#define FLOWTIER_CONTROLLER_SWITCH_DATAPLANE_H_

#include <array>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "controller/config/transaction.h"
#include "controller/stats/accounts.h"
#include "controller/switch/event_log.h"
#include "controller/switch/flow_views.h"
#include "controller/switch/round_pacer.h"
#include "controller/switch/services.h"
#include "controller/switch/views.h"
#include "controller/whole/count_notes.h"
#include "offload/bpf/table.h"
#include "offload/netlink/routes.h"
#include "offload/ports/ports.h"

namespace flowtier {

struct DataplaneOptions {
  std::filesystem::path state_directory;  // Absolute, and locked by the caller.
  std::set<TierKind> tiers;               // Those that are allowed.
  uint32_t bpf_flows = 131072;
  int bpf_masks = FT_MAX_MASKS;
  uint32_t ahead_flows = 131072;
  uint32_t whole_rules = 1 << 22;
  uint32_t max_connections = State::Options().max_connections;
  std::vector<std::optional<int>> worker_cpus;
  bool bypass_host_firewall = false;
};

class Dataplane {
 public:
  // Gets ready, but touches no port. It logs changes to flows and to ports' states in `events`.
  // `store` tells the stored rules and ports from any others.
  static absl::StatusOr<std::unique_ptr<Dataplane>> Start(const DataplaneOptions& options,
                                                          uint64_t store, PacketInSink packet_in,
                                                          EventLogs& events);

  // Before all else. Puts the stored configuration in force, and takes over from earlier daemons
  // without a pause in their forwarding. `rules` are all of its rules.
  absl::Status Recover(Config config, const std::vector<RulePtr>& rules, absl::Time now);

  // After all else. Leaves the kernel tiers forwarding, and the counts exact.
  void Stop(absl::Time now);

  // Noted apart from the store.
  uint64_t& ConfirmedRevision() { return tally_->StoreRevision(); }

  // Returns once each has answered.
  void CheckWorkers() { workers_->Ping(); }

  // What is in force.
  const Config& GetConfig() const { return config_; }

  // Whether the transaction's new ports have devices that can be taken.
  absl::Status Check(const Transaction& transaction, bool force);
  // What putting a staged port into effect would do to its device, or why that is refused.
  absl::StatusOr<std::vector<std::string>> Forecast(const PortConfig& port);

  // Puts a checked transaction in force, or changes nothing. No packet follows it before `store`,
  // which may fail, has returned.
  absl::Status Commit(const Transaction& transaction, bool force,
                      absl::FunctionRef<absl::Status()> store, absl::Time now);

  // With no port left, leaves nothing in the kernel's network.
  void RemoveOwnDevices();

  // Waits until the tiers have carried out the withdrawals so far, which a NIC may take long over.
  // Unlike the rest, any thread may call it at any time.
  absl::Status AwaitWithdrawals() const;

  // Each of the next four is due when its descriptor is readable, and so is storing learned rules.
  struct Descriptors {
    int new_flows;
    int state_changes;  // Also for AdoptFlows.
    int devices;
    int tiers;
    int pending_rules;
    int routes;
    int host_policy;  // Also for FollowDevices.
  };

  Descriptors Fds() const {
    const State& state = services_->GetState();
    return {workers_->Inbox().Fd(),  state.changes.Fd(),       ports_->EventFd(),
            tier_news_.Fd(),         state.pending_rules.Fd(), route_monitor_->Fd(),
            GetUnderlay().PolicyFd()};
  }

  void AdoptFlows(absl::Time now) { flows_->Adopt(now); }
  void FollowDevices(absl::Time now) { PublishStates(ports_->FollowEvents(), now); }
  void FollowTiers(absl::Time now) {
    tier_news_.Clear();
    flows_->Poll(now);
  }

  void FollowRoutes(absl::Time now);

  // Due every kRoundSeconds.
  void Maintain(absl::Time now);

  // These bring all counts up to date: the second those of whole tables' rules.
  void Harvest(absl::Time now);
  void HarvestHeldRules() { whole_tables_->HarvestRules(); }

  absl::Status Inject(absl::Span<const uint8_t> frame, const Injection& how);

  // After the first, AwaitWithdrawals waits for the flows that would hide from the capture.
  absl::StatusOr<CaptureRing*> StartCapture(const std::string& name, CaptureFilter filter,
                                            absl::Time now);
  void StopCapture(const CaptureRing* ring, absl::Time now);

  Services& GetServices() const { return *services_; }

  // After a change to the State. AwaitWithdrawals then waits for the flows that rested on it.
  void Enforce(absl::Time now) { flows_->Enforce(now); }

  PortView ViewPort(const PortConfig& port) const;
  FlowViewer Flows(absl::Time now) const {
    return {*flows_, *whole_tables_, *pipeline_, ports_->States(), now};
  }
  // Fills in the tiers, rounds, drops and workers.
  void ViewStatus(StatusView& status);

 private:
  explicit Dataplane(EventLogs& events) : events_(events) {}

  absl::StatusOr<std::unique_ptr<Tier>> MakeTier(TierKind kind, const DataplaneOptions& options);
  MaskRefiner RefinerFor(const PortState& port) const;
  absl::Status TakeDevices(const Transaction& transaction, bool force,
                           std::vector<std::function<void()>>& undo);
  std::shared_ptr<const Pipeline> MakePipeline() const;
  Underlay& GetUnderlay() const { return ports_->GetTunnels().GetUnderlay(); }
  std::vector<PortId> PortsWithNewRoles() const;
  void HarvestWholeTables();
  void ListenForRoutes();
  void SaveCounts();
  std::optional<uint64_t> Activity();
  void Publish(const RuleChangesMap& rules, absl::flat_hash_set<PortId> ports, absl::Time now,
               bool resources = false);
  void PublishStates(const std::vector<PortId>& changed, absl::Time now);
  void PublishCaptures(PortId id, absl::Time now);
  void LogFlow(const FlowStatus& flow, bool gone);
  uint64_t CapacityOf(const Tier& tier) const;

  EventLogs& events_;
  Config config_;
  std::shared_ptr<const Pipeline> pipeline_ = std::make_shared<Pipeline>();
  std::set<TierKind> tiers_;  // Those that are allowed, and that the kernel has.
  RoundPacer pacer_;
  absl::Time held_rules_due_;
  bool hears_routes_ = false;
  uint64_t rounds_ = 0;
  absl::Duration last_round_;

  // Each may use those above it.
  Doorbell tier_news_;
  std::optional<Routes> routes_;  // Only for the State's paths.
  std::optional<RouteMonitor> route_monitor_;
  std::optional<Tally> tally_;
  std::unique_ptr<FlowJournal> journal_;
  std::optional<CountJournal> count_journal_;
  std::vector<FlowNote> inherited_;  // Until Recover.
  std::unique_ptr<BpfPrograms> programs_;
  std::unique_ptr<GracePeriods> grace_;
  std::unique_ptr<BpfTable> table_;
  std::unique_ptr<OldTables> old_tables_;
  std::unique_ptr<Services> services_;
  std::unique_ptr<Workers> workers_;
  std::unique_ptr<Accounts> accounts_;
  std::unique_ptr<InheritedCounts> inherited_counts_;
  std::unique_ptr<FlowerGates> gates_;
  std::unique_ptr<Ports> ports_;
  std::unique_ptr<TierList> tier_list_;
  std::unique_ptr<WholeTables> whole_tables_;
  std::unique_ptr<FlowTable> flows_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_DATAPLANE_H_
