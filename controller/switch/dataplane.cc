#include "controller/switch/dataplane.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "controller/config/errors.h"
#include "controller/switch/build_pipeline.h"
#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"
#include "spdlog/spdlog.h"

namespace flowtier {
namespace {

bool Tracks(const Actions& actions) {
  bool tracks = false;
  ForEachAction<action::Ct>(actions, [&](const action::Ct& /*ct*/) { tracks = true; });
  return tracks;
}

bool RuleTracks(const RulePtr& rule) { return Tracks(rule->spec.actions); }

bool AddsGroupThatTracks(const Config& before, const Config& after) {
  bool tracks = false;
  before.ForEachNewResource(after, [&](const ResourcePtr& resource) {
    if (const auto* group = std::get_if<GroupSpec>(&resource->spec)) {
      tracks |= std::ranges::any_of(group->buckets, Tracks, &Bucket::actions);
    }
  });
  return tracks;
}

}  // namespace

bool AddsTracking(const Transaction& transaction) {
  const auto adds_ct = [](const auto& bridge) {
    return std::ranges::any_of(bridge.second.added, RuleTracks);
  };
  return std::ranges::any_of(transaction.Rules(), adds_ct) ||
         AddsGroupThatTracks(transaction.Base(), transaction.Staged());
}

absl::Status AwaitWithdrawals(const TierList& tiers) {
  absl::Status status;
  tiers.ForEach([&](Tier& tier) { status.Update(tier.AwaitWithdrawals()); });
  return WithReason(
      WithContext(status, "the write is applied, but an old flow may still be running"),
      "STALE_FLOW");
}

absl::StatusOr<std::unique_ptr<Dataplane>> Dataplane::Start(FairMutex& lock,
                                                            const DataplaneOptions& options,
                                                            uint64_t store, PacketInSink packet_in,
                                                            EventLogs& events) {
  const std::filesystem::path& directory = options.state_directory;
  ASSIGN_OR_RETURN(auto stats, Statistics::Open(directory, store));
  ASSIGN_OR_RETURN(const uint64_t boot, BootStamp());
  ASSIGN_OR_RETURN(auto connections,
                   ConnectionStore::Open(directory, boot ^ store, options.max_connections));
  ASSIGN_OR_RETURN(
      auto backend,
      Backend::Start({.state_directory = directory,
                      .store = store,
                      .tiers = options.tiers,
                      .bpf_flows = options.bpf_flows,
                      .bpf_masks = options.bpf_masks,
                      .worker_cpus = options.worker_cpus,
                      .bypass_host_firewall = options.bypass_host_firewall,
                      .connections = connections.Shape()},
                     lock, stats->GetFlowJournal(), stats->GetCounters(), std::move(packet_in)));
  ASSIGN_OR_RETURN(auto state,
                   State::Open({directory, boot ^ store, connections.Shape()}, MonotonicNow()));
  ASSIGN_OR_RETURN(auto paths, TunnelPaths::Open(state->paths));
  ASSIGN_OR_RETURN(auto bfd, BfdSessions::Open(directory, boot ^ store));
  // Earlier daemons' maps last only as long as somebody holds them, and the programs on the punt
  // device may be the last that do.
  stats->Watch(backend->Bpf(), backend->GetWorkers());
  RETURN_IF_ERROR(backend->GetPorts().RenewPuntDevice());
  return std::unique_ptr<Dataplane>(
      new Dataplane(lock, options, events, std::move(stats), std::move(connections),
                    std::move(backend), std::move(state), std::move(paths), std::move(bfd)));
}

Dataplane::Dataplane(FairMutex& lock, const DataplaneOptions& options, EventLogs& events,
                     std::unique_ptr<Statistics> stats, ConnectionStore connections,
                     std::unique_ptr<Backend> backend, std::unique_ptr<State> state,
                     std::unique_ptr<TunnelPaths> paths, std::unique_ptr<BfdSessions> bfd)
    : lock_(lock),
      events_(events),
      stats_(std::move(stats)),
      connections_(std::move(connections)),
      backend_(std::move(backend)),
      paths_(std::move(paths)),
      bfd_(std::move(bfd)),
      services_(std::move(state), backend_->Bpf().maps->meters),
      whole_tables_(
          lock,
          {backend_->Bpf(), stats_->GetCountJournal(), stats_->GetCounters(), backend_->Tiers()},
          options.whole_rules),
      flows_(lock, backend_->GetWorkers(), services_.GetState(), backend_->Tiers(),
             std::bind_front(&WholeTables::Serves, &whole_tables_), options.ahead_flows,
             std::bind_front(&Dataplane::LogFlow, this), [this] { stats_->Save(config_); }) {}

absl::Status Dataplane::Recover(Config config, const std::vector<RulePtr>& rules, absl::Time now) {
  config_ = std::move(config);
  std::vector<FlowNote> notes = stats_->Restore(config_, rules);
  services_.Apply(Config(), config_);
  services_.ForgetMoved(config_, config_);
  if (connections_.HasInherited() || std::ranges::any_of(rules, RuleTracks) ||
      AddsGroupThatTracks(Config(), config_)) {
    RETURN_IF_ERROR(ReserveConnections(now));
  }
  std::vector<Ports::Stored> stored;
  absl::flat_hash_set<PortId> all;
  for (const auto& [name, port] : *config_.ports) {
    stored.push_back({port.id, name, port.spec.options});
    all.insert(port.id);
  }
  RETURN_IF_ERROR(GetPorts().Recover(stored, stats_->CounterMapIds()));
  ListenIfAnyTunnel();
  ConfigureBfd();

  pipeline_ = NextPipeline(all);
  RuleChangesMap every_bridge;
  for (const auto& [name, bridge] : config_.bridges) every_bridge[name];
  whole_tables_.Update(*pipeline_, every_bridge, /*surroundings=*/true);
  OldTables& old_tables = backend_->Bpf().old_tables;
  const auto open_in_map = std::bind_front(&OldTables::Open, &old_tables);
  const NewDaemon daemon = {*pipeline_, rules, GetWorkers().Masks(), backend_->Tiers(),
                            open_in_map};
  flows_.Inherit(pipeline_, Examine(std::move(notes), daemon, now), now);
  stats_->Save(config_);  // So that the next daemon knows of these programs' counters.
  const std::vector<PortId> changed = GetPorts().TakeOver();
  old_tables.Replaced();
  flows_.FinishInheriting();
  connections_.FinishInheriting(services_.GetState().connections, now);

  PublishStates(changed, now);
  FollowDevices(now);
  came_up_ = std::move(all);
  PlaceAheadForPorts(now);
  if (const absl::Status status = AwaitWithdrawals(); !status.ok()) {
    spdlog::error("{}", std::string(status.message()));
  }
  return absl::OkStatus();
}

void Dataplane::Stop(absl::Time now) {
  GetPorts().StopServing();
  GetWorkers().CountDrops();
  HarvestHeldRules();
  Harvest(now);
}

void Dataplane::Harvest(absl::Time now) {
  stats_->HarvestOldTables();
  whole_tables_.Harvest();
  flows_.Harvest(now, /*wait=*/!backend_->InDriver());
}

void Dataplane::HarvestPorts(absl::FunctionRef<bool(const PortConfig&)> wanted, absl::Time now) {
  std::vector<PortId> ports;
  for (const auto& [name, port] : *config_.ports) {
    if (wanted(port)) ports.push_back(port.id);
  }
  if (ports.empty()) return;
  if (ports.size() == config_.ports->size()) return Harvest(now);
  stats_->HarvestOldTables();
  whole_tables_.Harvest();
  flows_.HarvestPorts(ports, now, /*wait=*/!backend_->InDriver());
}

absl::Status Dataplane::AwaitWithdrawals() const {
  return lock_.Unlocked([&] { return flowtier::AwaitWithdrawals(Tiers()); });
}

void Dataplane::RemoveOwnDevices() {
  GetPorts().RemovePuntDevice();
  backend_->Tiers().ForEach([](Tier& tier) { tier.AwaitSettling(); });
}

absl::Status Dataplane::TakeDevices(const Transaction& transaction, bool force,
                                    DeviceClaims& claims) {
  RETURN_IF_ERROR(claims.Take(transaction, force, GetPorts(), stats_->GetCounters()));
  ListenIfAnyTunnel();
  return absl::OkStatus();
}

// For the one write that may change ports.
void Dataplane::ListenIfAnyTunnel() {
  const bool any = GetPorts().AnyTunnel();
  if (any != paths_->IsListening()) lock_.Unlocked([&] { paths_->Listen(any); });
}

void Dataplane::Commit(const Change& change, absl::Time now) {
  const Config before = std::exchange(config_, change.after);
  auto [ports, removed] = PortDifference(before, config_);
  const bool any_port = !ports.empty();
  const bool tunnel_changed = any_port && GetPorts().CloseTunnels();
  const bool resources = services_.Apply(before, config_);
  if (any_port) ConfigureBfd();

  const std::shared_ptr<const Pipeline> old = ReplacePipeline(ports);
  const std::shared_ptr<const Pipeline> next = pipeline_;
  whole_tables_.Update(*next, change.rules, resources || !ports.empty(), change.whole_tables);
  const Impact impact(change.rules, std::move(ports), *old, *next, resources);
  const bool snooping_changed = std::ranges::any_of(old->Bridges(), [&](const auto& entry) {
    const Pipeline::Bridge* bridge = next->FindBridge(entry.first);
    return bridge != nullptr && bridge->snooping != entry.second.snooping;
  });
  if (resources) export_news_.Ring();
  const auto published = [&] {
    if (any_port || snooping_changed) services_.ForgetMoved(before, config_);
    change.published();
  };
  std::vector<RuleAtPort> sources = flows_.Publish(next, impact, published, now);
  if (any_port) flows_.Enforce(now);
  change.revalidated();

  if (change.rules.empty()) {
    PlaceAheadSoon(std::move(sources), impact, now);
  } else {
    flows_.PlaceAhead(std::move(sources), impact, now);
  }
  if (any_port) ReleasePorts(removed, tunnel_changed, now);
  for (const auto& [bridge, rules] : change.rules) {
    for (const RulePtr& rule : rules.removed) {
      stats_->Forget(*rule);
      lock_.Yield();
    }
  }
  stats_->Save(config_);
}

// Meanwhile flows may have been placed for options that are now never to be in force.
void Dataplane::GiveBack(DeviceClaims& claims, absl::Time now) {
  const std::vector<PortId> changed = claims.Undo(GetPorts());
  ListenIfAnyTunnel();
  if (changed.empty()) return;
  PublishPorts({changed.begin(), changed.end()}, now);
  const std::shared_ptr<const Pipeline> pipeline = pipeline_;
  flows_.RemoveFlowsOfPorts(Impact({}, {changed.begin(), changed.end()}, *pipeline, *pipeline),
                            now);
  came_up_.insert(changed.begin(), changed.end());
}

// Devices are given back last, once no flow leads to them.
void Dataplane::ReleasePorts(const std::vector<PortId>& removed, bool tunnel_changed,
                             absl::Time now) {
  // A filter that is being added must not arrive after its device has been swept of them, and
  // a tunnel's old flow must not meet another key's packets.
  if (!removed.empty() || tunnel_changed) AwaitWithdrawals().IgnoreError();
  for (const PortId id : removed) {
    GetPorts().Remove(id);
    stats_->Forget(id);
  }
  GetPorts().SettleTunnels();
  FollowDevices(now);
  ListenIfAnyTunnel();
}

// Zero if nobody wants any.
uint32_t Dataplane::SamplingOf(const std::string& bridge) const {
  uint32_t least = 0;
  const auto consider = [&](uint32_t one_in) {
    if (one_in != 0 && (least == 0 || one_in < least)) least = one_in;
  };
  const Boxed<BridgeResources> resources = services_.ResourcesOf(bridge);
  for (const auto& [id, spec] : resources.OrDefault().exports) consider(spec.sampling);
  for (const auto& [wanted, one_in] : sampling_wishes_) {
    if (wanted.empty() || wanted == bridge) consider(one_in);
  }
  return least;
}

// Sets the ports' policing and sampling first, and adds those whose flows that may change.
std::shared_ptr<const Pipeline> Dataplane::NextPipeline(absl::flat_hash_set<PortId>& ports) {
  absl::flat_hash_map<std::string, uint32_t> sampling;
  for (const auto& [name, bridge] : config_.bridges) sampling[name] = SamplingOf(name);
  std::map<PortId, Policing> policing;
  for (const auto& [name, port] : *config_.ports) {
    if (GetPorts().SetSampling(port.id, sampling[port.spec.bridge])) ports.insert(port.id);
    for (const Policing& limit :
         {port.spec.policing, GetPorts().States().at(port.id).others_policing}) {
      if (limit != Policing()) policing.emplace(port.id, limit);
    }
  }
  services_.SetPolicing(policing);
  return BuildPipeline(pipeline_->Generation() + 1, config_, services_, *backend_, *bfd_);
}

// Adds the ports that the new one differs in by the way. Returns the old one, which should be kept
// until the workers have let go, so that none of them has to free it.
std::shared_ptr<const Pipeline> Dataplane::ReplacePipeline(absl::flat_hash_set<PortId>& ports) {
  const std::shared_ptr<const Pipeline> next = NextPipeline(ports);
  // The look at the devices that found one changed may still be going on.
  for (const PortId id : PortsThatDiffer(config_, *pipeline_, *next)) ports.insert(id);
  // With a new kind of tunnel, what any port's flows have let through may be its outer packets.
  // Any may also cross a bridge whose settings or mirrors have changed.
  const auto has_changed = [&](const auto& entry) {
    const Pipeline::Bridge* old = pipeline_->FindBridge(entry.first);
    return old != nullptr && !old->ActsAs(entry.second);
  };
  if (!std::ranges::includes(pipeline_->TunnelKinds(), next->TunnelKinds()) ||
      std::ranges::any_of(next->Bridges(), has_changed)) {
    for (const auto& [name, port] : *config_.ports) ports.insert(port.id);
  }
  return std::exchange(pipeline_, next);
}

void Dataplane::PublishPorts(absl::flat_hash_set<PortId> ports, absl::Time now) {
  const std::shared_ptr<const Pipeline> old = ReplacePipeline(ports);
  const std::shared_ptr<const Pipeline> next = pipeline_;
  whole_tables_.Update(*next, {}, /*surroundings=*/true);
  const Impact impact({}, std::move(ports), *old, *next);
  PlaceAheadSoon(flows_.Publish(next, impact, [] {}, now), impact, now);
}

// For a change to no rule. A port that has come up is tried with every rule, so with many of those
// it is left to the next round, and neither its write nor further events wait for it.
void Dataplane::PlaceAheadSoon(std::vector<RuleAtPort> sources, const Impact& impact,
                               absl::Time now) {
  constexpr size_t kFewRules = 1024;
  std::ranges::move(sources, std::back_inserter(ahead_sources_));
  came_up_.insert(impact.CameUp().begin(), impact.CameUp().end());
  if (config_.CountRules() <= kFewRules) PlaceAheadForPorts(now);
}

void Dataplane::PlaceAheadForPorts(absl::Time now) {
  const std::shared_ptr<const Pipeline> pipeline = pipeline_;
  const Impact impact({}, std::exchange(came_up_, {}), Pipeline(), *pipeline);
  flows_.PlaceAhead(std::exchange(ahead_sources_, {}), impact, now);
}

// Some may be ports that a write is about to add, or has just removed.
void Dataplane::PublishStates(const std::vector<PortId>& changed, absl::Time now) {
  if (changed.empty() && !HasStaleRoles(*pipeline_, *backend_)) return;
  for (const PortId id : changed) {
    const PortConfig* port = config_.FindPort(GetPorts().States().at(id).name);
    if (port != nullptr)
      events_.entities.Append({Event::Type::kPut, std::make_shared<PortView>(ViewPort(*port))});
  }
  PublishPorts({changed.begin(), changed.end()}, now);
}

void Dataplane::ConfigureBfd() {
  std::map<PortId, BfdSpec> ports;
  for (const auto& [name, port] : *config_.ports) {
    if (port.spec.bfd) ports[port.id] = *port.spec.bfd;
  }
  bfd_->Configure(ports);
}

absl::Time Dataplane::RunBfd(PacketHub::Subscription& packets, absl::Time now) {
  for (size_t i = 0; i < PacketHub::kQueuePackets; ++i) {
    std::optional<PacketIn> packet = packets.Next();
    if (!packet) break;
    const Pipeline::Bridge* bridge = pipeline_->FindBridge(packet->context.bridge);
    if (bridge != nullptr && bridge->ports.contains(packet->context.in_port))
      bfd_->Receive(bridge->ports.at(packet->context.in_port), std::move(packet->frame), now);
  }
  const auto [changed, due] = bfd_->Run(now, [&](PortId id, const BfdPacket& packet) {
    const Pipeline::Port& port = *pipeline_->FindPort(id);
    constexpr MacAddress kOfTunnels = {2, 0, 0, 0, 0, 1};
    GetWorkers().Inject(packet.Frame(port.tunnel ? kOfTunnels : GetPorts().States().at(id).mac),
                        {.bridge = port.bridge->name, .actions = {action::Output{port.number}}});
  });
  if (!changed.empty()) PublishStates(changed, now);
  return due;
}

void Dataplane::StartSampling(SamplingWish wish, absl::Time now) {
  sampling_wishes_.insert(std::move(wish));
  PublishPorts({}, now);
}

void Dataplane::StopSampling(const SamplingWish& wish, absl::Time now) {
  sampling_wishes_.erase(sampling_wishes_.find(wish));
  PublishPorts({}, now);
}

std::vector<PortConfig> Dataplane::PortsToDelete() const {
  std::vector<PortConfig> ports;
  for (const auto& [name, port] : *config_.ports) {
    if (port.spec.options.if_absent == IfAbsent::kDelete &&
        GetPorts().States().at(port.id).ifindex == 0)
      ports.push_back(port);
  }
  return ports;
}

void Dataplane::PurgeFlows(absl::Time now) {
  absl::flat_hash_set<PortId> all;
  for (const auto& [name, port] : *config_.ports) all.insert(port.id);
  came_up_ = all;
  const std::shared_ptr<const Pipeline> pipeline = pipeline_;
  flows_.Enforce(now);
  flows_.RemoveFlowsOfPorts(Impact({}, std::move(all), *pipeline, *pipeline), now);
}

absl::Status Dataplane::ReserveConnections(absl::Time now) {
  return connections_.Reserve(*backend_->Bpf().maps, services_.GetState().connections, now);
}

std::optional<uint64_t> Dataplane::Activity() {
  if (flows_.NeedsRounds()) return std::nullopt;
  stats_->Save(config_);
  const auto& decided = stats_->Saved().decided.values;
  return std::reduce(decided.begin(), decided.end(), pipeline_->Generation());
}

void Dataplane::Maintain(absl::Time now) {
  stats_->HarvestOldTables();
  whole_tables_.Maintain(now);
  PlaceAheadForPorts(now);
  flows_.Flatten(backend_->Bpf().maps->TakeHeavyPackets(), /*only_for_hardware=*/true, now);
  if (pacer_.Wants(Activity(), now)) {
    flows_.Maintain(now);
    pacer_.Ran(now, MonotonicNow() - now);
  } else {
    flows_.SkipRound(now);
  }
  while (backend_->Bpf().table->Compact()) lock_.Yield();
  stats_->GetCounters().Drop(DropReason::kFragment, services_.Expire(config_, now, lock_));
  constexpr int kPatrols = 16;
  for (int i = 0; i < kPatrols && !backend_->InDriver(); ++i) {
    PublishStates(GetPorts().Patrol(), now);
    if (GetPorts().HasPatrolledAll()) return;
  }
}

absl::Status Dataplane::Inject(absl::Span<const uint8_t> frame, const Injection& how) {
  std::vector<uint8_t> copy(frame.begin(), frame.end());
  Match exact = {.mask = ~FlowKey()};
  if (frame.size() > Worker::kMaxFrame) {
    return InvalidError("the frame is longer than ", Worker::kMaxFrame, " bytes");
  }
  if (!Packet{copy.data(), static_cast<uint32_t>(copy.size())}.Parse(exact.value)) {
    return InvalidError("the frame is too short for its Ethernet header");
  }
  RETURN_IF_ERROR(ValidateActions(how.actions, exact, std::nullopt));
  RETURN_IF_ERROR(config_.CheckNamed(how.bridge, how.actions));
  if (how.stack.size() > kMaxStack)
    return InvalidError("the stack has over ", kMaxStack, " values");
  bool tracks = Tracks(how.actions);
  for (const PausedActions& paused : how.continuation) {
    RETURN_IF_ERROR(
        WithContext(ValidatePausedActions(paused.actions, paused.table), "continuation"));
    RETURN_IF_ERROR(config_.CheckNamed(how.bridge, paused.actions));
    tracks |= Tracks(paused.actions);
  }
  if (tracks) RETURN_IF_ERROR(ReserveConnections(MonotonicNow()));
  GetWorkers().Inject(frame, how);
  return absl::OkStatus();
}

absl::StatusOr<CaptureRing*> Dataplane::StartCapture(const std::string& name, CaptureFilter filter,
                                                     absl::Time now) {
  const PortConfig* port = config_.FindPort(name);
  if (port == nullptr) {
    return Error(absl::StatusCode::kNotFound, "NOT_FOUND", "there is no port '", name, "'");
  }
  if (port->spec.options.kind == PortKind::kPatch) {
    return InvalidError(
        "no frame crosses a patch port; capture where it enters or leaves the switch");
  }
  if (GetPorts().States().at(port->id).ifindex == 0) {
    return Error(absl::StatusCode::kFailedPrecondition, "PORT_GONE", "port ", name,
                 " has no device at present");
  }
  absl::StatusOr<CaptureRing*> ring = GetPorts().GetCaptures().Start(port->id, std::move(filter));
  if (absl::IsResourceExhausted(ring.status())) return WithReason(ring.status(), "LIMIT");
  if (ring.ok()) PublishCaptures(port->id, now);
  return ring;
}

void Dataplane::StopCapture(const CaptureRing* ring, absl::Time now) {
  const PortId id = ring->Port();
  GetPorts().GetCaptures().Stop(ring);
  PublishCaptures(id, now);
}

// Any port may be the underlay of a tunnel's flows.
void Dataplane::PublishCaptures(PortId id, absl::Time now) {
  if (!backend_->Tiers().Any([](const Tier& tier) { return tier.Traits().affected_by_captures; }))
    return;
  absl::flat_hash_set<PortId> concerned;
  for (const auto& [other, state] : GetPorts().States()) {
    if (other == id || state.tunnel) concerned.insert(other);
  }
  PublishPorts(std::move(concerned), now);
}

}  // namespace flowtier
