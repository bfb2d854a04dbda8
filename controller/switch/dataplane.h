// Dataplane: makes the workers, the kernel and the devices do what a Config says, and keeps them
// at it. It knows nothing of owners or requests.
//
// Its caller holds the controller's lock. No call keeps that for long: long work yields it between
// slices, so that several calls may be under way at once, and waiting is done without it.

#ifndef FLOWTIER_CONTROLLER_SWITCH_DATAPLANE_H_
#define FLOWTIER_CONTROLLER_SWITCH_DATAPLANE_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "controller/bfd/sessions.h"
#include "controller/config/transaction.h"
#include "controller/stats/statistics.h"
#include "controller/switch/connection_store.h"
#include "controller/switch/event_log.h"
#include "controller/switch/flow_views.h"
#include "controller/switch/packet_hub.h"
#include "controller/switch/port_changes.h"
#include "controller/switch/round_pacer.h"
#include "controller/switch/services.h"
#include "controller/switch/tunnel_paths.h"
#include "controller/switch/views.h"
#include "offload/backend/backend.h"

namespace flowtier {

struct DataplaneOptions {
  std::filesystem::path state_directory;  // Absolute, and locked by the caller.
  std::set<TierKind> tiers;               // Those that are allowed.
  uint32_t bpf_flows = 131072;
  int bpf_masks = FT_MAX_MASKS;
  uint32_t ahead_flows = 131072;
  uint32_t whole_rules = 1 << 22;
  uint32_t max_connections = ConnectionTable::kDefaultCapacity;
  std::vector<std::optional<int>> worker_cpus;
  bool bypass_host_firewall = false;
};

// Whether it needs the table of connections.
bool AddsTracking(const Transaction& transaction);

// Waits until the tiers have carried out the withdrawals so far, which a NIC may take long over. It
// needs no lock.
absl::Status AwaitWithdrawals(const TierList& tiers);

class Dataplane {
 public:
  // A stored change, and whom to tell of its progress.
  struct Change {
    const Config& after;
    const RuleChangesMap& rules;
    WholeTables::Prepared* whole_tables;    // May be null.
    absl::FunctionRef<void()> published;    // It is the configuration, and others may follow it.
    absl::FunctionRef<void()> revalidated;  // The flows that it contradicts have been withdrawn.
  };

  // Gets ready, but touches no port. It logs changes to flows and to ports' states in `events`.
  // `store` tells the stored rules and ports from any others.
  static absl::StatusOr<std::unique_ptr<Dataplane>> Start(FairMutex& lock,
                                                          const DataplaneOptions& options,
                                                          uint64_t store, PacketInSink packet_in,
                                                          EventLogs& events);

  ~Dataplane() { paths_->Stop(); }

  // Before all else. Puts the stored configuration in force, and takes over from earlier daemons
  // without a pause in their forwarding. `rules` are all of its rules.
  absl::Status Recover(Config config, const std::vector<RulePtr>& rules, absl::Time now);

  // After all else. Leaves the kernel tiers forwarding, and the counts exact.
  void Stop(absl::Time now);

  // Noted apart from the store.
  uint64_t& ConfirmedRevision() { return stats_->ConfirmedRevision(); }

  // Returns once each has answered.
  void CheckWorkers() { GetWorkers().Ping(); }

  // What is in force.
  const Config& GetConfig() const { return config_; }

  // Whether the transaction's new ports have devices that can be taken.
  absl::Status Check(const Transaction& transaction, bool force) {
    return CheckDevices(transaction, force, GetPorts(), lock_);
  }
  // What putting a staged port into effect would do to its device, or why that is refused.
  absl::StatusOr<std::vector<std::string>> Forecast(const PortConfig& port) const {
    return GetPorts().Forecast(port.id, port.spec.name, port.spec.options);
  }

  // These take all that a write needs and that can fail, before it is stored. If it is not stored
  // after all, the two after them give that back.
  absl::Status ReserveConnections(absl::Time now);
  absl::Status TakeDevices(const Transaction& transaction, bool force, DeviceClaims& claims);
  WholeTables::Prepared PrepareWholeTables(const Transaction& transaction) {
    return whole_tables_.Prepare(transaction.Staged(), transaction.Rules());
  }
  void GiveBack(DeviceClaims& claims, absl::Time now);
  void GiveBack(WholeTables::Prepared& tables) { whole_tables_.Discard(tables); }

  // Puts a change in force. It cannot fail. Only one at a time may change ports.
  void Commit(const Change& change, absl::Time now);

  // With no port left, leaves nothing in the kernel's network.
  void RemoveOwnDevices();

  const TierList& Tiers() const { return backend_->Tiers(); }
  absl::Status AwaitWithdrawals() const;

  // Each of the next five is due when its descriptor is readable.
  struct Descriptors {
    int new_flows;
    int state_changes;  // Also for AdoptFlows.
    int devices;
    int tiers;
    int routes;
    int host_policy;  // Also for FollowDevices.
    int bfd;
  };

  Descriptors Fds() const {
    const State& state = services_.GetState();
    return {.new_flows = GetWorkers().Inbox().Fd(),
            .state_changes = state.changes.Fd(),
            .devices = GetPorts().EventFd(),
            .tiers = backend_->TierNews().Fd(),
            .routes = paths_->RouteNews().Fd(),
            .host_policy = backend_->GetUnderlay().PolicyFd(),
            .bfd = bfd_->Fd()};
  }

  void AdoptFlows(absl::Time now) { flows_.Adopt(now); }
  void FollowDevices(absl::Time now) { PublishStates(GetPorts().FollowEvents(), now); }
  void FollowTiers(absl::Time now) {
    backend_->TierNews().Clear();
    flows_.Poll(now);
  }

  void FollowRoutes(absl::Time now) {
    paths_->RouteNews().Clear();
    backend_->GetUnderlay().RoutesChanged();
    FollowDevices(now);
  }

  // Also due for each of its packets, and at the time that it returns.
  absl::Time RunBfd(PacketHub::Subscription& packets, absl::Time now);

  // Due every kRoundSeconds, from one thread.
  void Maintain(absl::Time now);

  // These bring counts up to date. The last is for those of whole tables' rules.
  void Harvest(absl::Time now);
  void HarvestPuntDrops() {
    if (!backend_->InDriver()) GetPorts().CountPuntDrops();
  }
  void HarvestPorts(absl::FunctionRef<bool(const PortConfig&)> wanted, absl::Time now);
  void HarvestHeldRules() { whole_tables_.HarvestRules(); }

  absl::Status Inject(absl::Span<const uint8_t> frame, const Injection& how);

  // After the first, AwaitWithdrawals waits for the flows that would hide from the capture.
  absl::StatusOr<CaptureRing*> StartCapture(const std::string& name, CaptureFilter filter,
                                            absl::Time now);
  void StopCapture(const CaptureRing* ring, absl::Time now);

  // Has the ports of a bridge, or with "" of all, sampled at least so often, besides what exports
  // ask for. After the first, AwaitWithdrawals waits for the flows that would hide packets.
  using SamplingWish = std::pair<std::string, uint32_t>;
  void StartSampling(SamplingWish wish, absl::Time now);
  void StopSampling(const SamplingWish& wish, absl::Time now);
  const BpfMaps& Maps() const { return *backend_->Bpf().maps; }
  const std::shared_ptr<const Pipeline>& GetPipeline() const { return pipeline_; }
  // Rung when there may be more to sample for.
  const Doorbell& ExportNews() const { return export_news_; }

  // Those that are to go with their devices, and have lost them.
  std::vector<PortConfig> PortsToDelete() const;

  // Removes every flow. AwaitWithdrawals then waits for their last counts.
  void PurgeFlows(absl::Time now);

  Services& GetServices() { return services_; }

  // After a change to the State. AwaitWithdrawals then waits for the flows that rested on it.
  void Enforce(absl::Time now) { flows_.Enforce(now); }

  PortView ViewPort(const PortConfig& port) const;
  // By bridge and number.
  std::vector<PortView> ViewPorts(absl::FunctionRef<bool(const PortConfig&)> wanted =
                                      [](const PortConfig& /*port*/) { return true; }) const;
  FlowViewer Flows(absl::Time now) const {
    return {flows_, whole_tables_, *pipeline_, GetPorts().States(), now};
  }
  absl::StatusOr<std::vector<FlowView>> ListFlows(const FlowQuery& query, absl::Time now);
  // Fills in the tiers, rounds, drops and workers.
  void ViewStatus(StatusView& status);

 private:
  Dataplane(FairMutex& lock, const DataplaneOptions& options, EventLogs& events,
            std::unique_ptr<Statistics> stats, ConnectionStore connections,
            std::unique_ptr<Backend> backend, std::unique_ptr<State> state,
            std::unique_ptr<TunnelPaths> paths, std::unique_ptr<BfdSessions> bfd);

  Ports& GetPorts() const { return backend_->GetPorts(); }
  Workers& GetWorkers() const { return backend_->GetWorkers(); }

  std::optional<uint64_t> Activity();
  std::shared_ptr<const Pipeline> ReplacePipeline(absl::flat_hash_set<PortId>& ports);
  std::shared_ptr<const Pipeline> NextPipeline(absl::flat_hash_set<PortId>& ports);
  uint32_t SamplingOf(const std::string& bridge) const;
  void ListenIfAnyTunnel();
  void ConfigureBfd();
  void PlaceAheadSoon(std::vector<RuleAtPort> sources, const Impact& impact, absl::Time now);
  void PublishPorts(absl::flat_hash_set<PortId> ports, absl::Time now);
  void PlaceAheadForPorts(absl::Time now);
  void ReleasePorts(const std::vector<PortId>& removed, bool tunnel_changed, absl::Time now);
  void PublishStates(const std::vector<PortId>& changed, absl::Time now);
  void PublishCaptures(PortId id, absl::Time now);
  void LogFlow(const FlowStatus& flow, bool gone);

  FairMutex& lock_;
  EventLogs& events_;
  Config config_;
  std::shared_ptr<const Pipeline> pipeline_ = std::make_shared<Pipeline>();
  RoundPacer pacer_;
  std::multiset<SamplingWish> sampling_wishes_;
  Doorbell export_news_;

  // What events have left to be placed ahead of traffic.
  std::vector<RuleAtPort> ahead_sources_;
  absl::flat_hash_set<PortId> came_up_;

  // The constructor gives each what it needs of those above it.
  const std::unique_ptr<Statistics> stats_;
  ConnectionStore connections_;
  const std::unique_ptr<Backend> backend_;
  const std::unique_ptr<TunnelPaths> paths_;
  const std::unique_ptr<BfdSessions> bfd_;
  Services services_;
  WholeTables whole_tables_;
  FlowTable flows_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_DATAPLANE_H_
