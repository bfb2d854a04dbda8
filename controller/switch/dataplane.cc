#include "controller/switch/dataplane.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "controller/config/errors.h"
#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"
#include "datapath/translate/translate.h"
#include "offload/bpf/tiers.h"
#include "offload/flower/fit.h"
#include "offload/flower/flower_tier.h"
#include "offload/flower/probe.h"
#include "spdlog/spdlog.h"

namespace flowtier {
namespace {

absl::Status DeviceError(const absl::Status& status, const std::string& port, size_t index) {
  return WithIndex(WithReason(WithContext(status, absl::StrCat("port ", port)), "BAD_DEVICE"),
                   index);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Dataplane>> Dataplane::Start(const DataplaneOptions& options,
                                                            uint64_t store, PacketInSink packet_in,
                                                            EventLogs& events) {
  std::unique_ptr<Dataplane> self(new Dataplane(events));
  ASSIGN_OR_RETURN(self->tally_, Tally::Open(options.state_directory / "counts", store));
  ASSIGN_OR_RETURN(self->journal_,
                   FlowJournal::Open(options.state_directory / "flows", *self->tally_));
  ASSIGN_OR_RETURN(self->count_journal_,
                   CountJournal::Open(options.state_directory / "tables", *self->tally_));
  ASSIGN_OR_RETURN(self->programs_, BpfPrograms::Load(options.bpf_flows, self->journal_->Cookie(),
                                                      options.worker_cpus.size()));
  if (const absl::Status& status = self->programs_->RedirectErrorsCounted(); !status.ok()) {
    spdlog::warn(
        "XDP redirects that fail will not be counted, which takes CONFIG_DEBUG_INFO_BTF: {}",
        std::string(status.message()));
  }
  ASSIGN_OR_RETURN(self->grace_, GracePeriods::Create());
  self->table_ = std::make_unique<BpfTable>(*self->programs_, *self->grace_, *self->journal_,
                                            options.bpf_masks);
  self->old_tables_ = std::make_unique<OldTables>(*self->grace_);
  ASSIGN_OR_RETURN(const uint64_t boot, BootStamp());
  ASSIGN_OR_RETURN(auto state,
                   State::Open({options.state_directory, boot ^ store, options.max_connections},
                               MonotonicNow()));
  ASSIGN_OR_RETURN(self->routes_, Routes::Open());
  ASSIGN_OR_RETURN(self->route_monitor_, RouteMonitor::Open());
  state->paths.SetResolver([&routes = *self->routes_](const PathCache::Question& asked) {
    return routes.Find(asked.key, asked.was, asked.in_use);
  });
  self->services_ = std::make_unique<Services>(std::move(state), self->programs_->meters);
  ASSIGN_OR_RETURN(self->workers_,
                   Workers::Start({options.worker_cpus,
                                   {self->programs_->config.cookie, self->programs_->punt_queues},
                                   std::move(packet_in)}));

  self->tiers_ = options.tiers;
  const auto allowed = [&](TierKind tier) { return self->tiers_.contains(tier); };
  const absl::Status flower =
      allowed(TierKind::kTc) || allowed(TierKind::kHw) ? ProbeFlower() : absl::OkStatus();
  if (!flower.ok())
    std::erase_if(self->tiers_,
                  [](TierKind tier) { return tier == TierKind::kTc || tier == TierKind::kHw; });
  ASSIGN_OR_RETURN(TcSocket socket, TcSocket::Open());
  self->gates_ = std::make_unique<FlowerGates>(std::move(socket), *self->programs_,
                                               allowed(TierKind::kTc), allowed(TierKind::kHw));
  ASSIGN_OR_RETURN(self->ports_, Ports::Open(options.state_directory, *self->programs_,
                                             *self->workers_, *self->gates_));
  if (options.bypass_host_firewall) self->GetUnderlay().BypassHostFirewall();

  // Earlier daemons' maps last only as long as somebody holds them, and the programs on the punt
  // device may be the last that do.
  self->accounts_ = std::make_unique<Accounts>(*self->tally_, *self->workers_, *self->programs_);
  self->inherited_ = self->journal_->TakeInherited();
  const int program = self->programs_->TcFd();
  for (const FlowNote& note : self->inherited_) self->old_tables_->Hold(note->map.id, program);
  Ledger& ledger = self->workers_->GetLedger();
  self->inherited_counts_ =
      std::make_unique<InheritedCounts>(*self->count_journal_, *self->old_tables_, program, ledger);
  RETURN_IF_ERROR(self->ports_->RenewPuntDevice());

  std::vector<TierSlot> slots;
  for (const TierKind kind : kAllTiers) {
    if (kind == TierKind::kUser) continue;
    TierSlot& slot = slots.emplace_back(TierSlot{kind});
    if (allowed(kind)) {
      ASSIGN_OR_RETURN(slot.tier, self->MakeTier(kind, options));
    } else {
      slot.unavailable = options.tiers.contains(kind) ? std::string(flower.message())
                                                      : "--tiers does not allow it";
    }
  }
  self->tier_list_ = std::make_unique<TierList>(std::move(slots));
  self->whole_tables_ = std::make_unique<WholeTables>(
      WholeTableParts{*self->programs_, self->table_->Steps(), *self->grace_, *self->count_journal_,
                      ledger, *self->tier_list_},
      options.whole_rules);
  self->flows_ = std::make_unique<FlowTable>(
      *self->workers_, self->services_->GetState(), *self->tier_list_, *self->whole_tables_,
      options.ahead_flows, std::bind_front(&Dataplane::LogFlow, self.get()),
      std::bind_front(&Dataplane::SaveCounts, self.get()));
  return self;
}

absl::Status Dataplane::Recover(Config config, const std::vector<RulePtr>& rules, absl::Time now) {
  config_ = std::move(config);
  accounts_->Restore(config_, rules);
  inherited_counts_->SetRules(rules);
  services_->Apply(Config(), config_);
  services_->ForgetMoved(config_, config_);
  std::vector<Ports::Stored> stored;
  absl::flat_hash_set<PortId> all;
  for (const auto& [name, port] : *config_.ports) {
    stored.push_back({port.id, name, port.spec.options});
    all.insert(port.id);
  }
  RETURN_IF_ERROR(ports_->Recover(stored));
  ListenForRoutes();

  pipeline_ = MakePipeline();
  RuleChangesMap every_bridge;
  for (const auto& [name, bridge] : config_.bridges) every_bridge[name];
  whole_tables_->Update(*pipeline_, every_bridge, /*surroundings=*/true);
  const NewDaemon daemon = {*pipeline_, rules, workers_->Masks(), *tier_list_, *old_tables_};
  flows_->Inherit(pipeline_, Examine(std::move(inherited_), daemon, now), now);
  SaveCounts();  // So that the next daemon knows of these programs' counters.
  const std::vector<PortId> changed = ports_->TakeOver();
  old_tables_->Replaced();
  flows_->FinishInheriting();

  PublishStates(changed, now);
  FollowDevices(now);
  flows_->PlaceAhead(*pipeline_, Impact({}, std::move(all), Pipeline(), *pipeline_), now);
  if (const absl::Status status = AwaitWithdrawals(); !status.ok()) {
    spdlog::error("{}", std::string(status.message()));
  }
  return absl::OkStatus();
}

void Dataplane::Stop(absl::Time now) {
  ports_->StopServing();
  workers_->CountDrops();
  HarvestHeldRules();
  Harvest(now);
}

void Dataplane::Harvest(absl::Time now) {
  HarvestWholeTables();
  flows_->Harvest(now);
}

void Dataplane::HarvestWholeTables() {
  inherited_counts_->Harvest();
  whole_tables_->Harvest();
}

void Dataplane::SaveCounts() { accounts_->Save(config_, old_tables_->Settled()); }

absl::StatusOr<std::unique_ptr<Tier>> Dataplane::MakeTier(TierKind kind,
                                                          const DataplaneOptions& options) {
  const BpfTierParts bpf = {*table_, ports_->States()};
  const FlowerParts flower = {ports_->States(), ports_->Table(),
                              *journal_,        workers_->GetLedger(),
                              tier_news_,       StableHash(options.state_directory.string())};
  if (kind == TierKind::kHw) return MakeHwTier(flower);
  if (kind == TierKind::kXdp) return MakeXdpTier(bpf, tiers_.contains(TierKind::kTcBpf));
  if (kind == TierKind::kTcBpf) return MakeTcBpfTier(bpf);
  return MakeTcTier(flower);
}

MaskRefiner Dataplane::RefinerFor(const PortState& port) const {
  if (tiers_.contains(TierKind::kHw) && port.nic.unusable.empty()) return RefineForHw;
  return tiers_.contains(TierKind::kTc) ? RefineForTc : nullptr;
}

absl::Status Dataplane::AwaitWithdrawals() const {
  absl::Status status;
  tier_list_->ForEach([&](Tier& tier) { status.Update(tier.AwaitWithdrawals()); });
  return WithReason(
      WithContext(status, "the write is applied, but an old flow may still be running"),
      "STALE_FLOW");
}

void Dataplane::RemoveOwnDevices() {
  ports_->RemovePuntDevice();
  tier_list_->ForEach([](Tier& tier) { tier.AwaitSettling(); });
}

absl::Status Dataplane::Check(const Transaction& transaction, bool force) {
  const Config& next = transaction.Staged();
  for (const auto& [name, index] : transaction.PortsPut()) {
    const PortConfig* port = next.FindPort(name);
    if (port == nullptr) continue;
    if (config_.FindPort(name) == nullptr) {
      const absl::StatusOr<std::string> use = ports_->Check(name, port->spec.options.kind);
      if (!use.ok()) return DeviceError(use.status(), name, index);
      if (!use->empty() && !force &&
          !next.FindBridge(port->spec.bridge)->SendsToHost(port->number)) {
        return DeviceError(
            Error(absl::StatusCode::kFailedPrecondition, "HOST_ADDRESS", HostUseRefusal(*use)),
            name, index);
      }
    }
    if (const absl::Status status = Forecast(*port).status(); !status.ok()) {
      return DeviceError(status, name, index);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> Dataplane::Forecast(const PortConfig& port) {
  return ports_->Forecast(port.id, port.spec.name, port.spec.options);
}

absl::Status Dataplane::TakeDevices(const Transaction& transaction, bool force,
                                    std::vector<std::function<void()>>& undo) {
  for (const auto& [name, index] : transaction.PortsPut()) {
    const PortConfig* port = transaction.Staged().FindPort(name);
    const PortConfig* old = config_.FindPort(name);
    if (port == nullptr || (old != nullptr && old->spec.options == port->spec.options)) continue;
    const absl::Status status = old == nullptr
                                    ? ports_->Add(port->id, name, port->spec.options, force)
                                    : ports_->Change(port->id, port->spec.options);
    if (!status.ok()) return DeviceError(status, name, index);
    if (old == nullptr) {
      workers_->GetLedger().SetPort(port->id, {});
      undo.emplace_back([this, port] { ports_->Remove(port->id); });
    } else {
      undo.emplace_back([this, old] { ports_->Change(old->id, old->spec.options).IgnoreError(); });
    }
  }
  return absl::OkStatus();
}

// Taking devices and storing are all that can fail, so they come first. Devices are given back
// last, once no flow leads to them.
absl::Status Dataplane::Commit(const Transaction& transaction, bool force,
                               absl::FunctionRef<absl::Status()> store, absl::Time now) {
  std::vector<std::function<void()>> undo;
  absl::Status status = TakeDevices(transaction, force, undo);
  if (status.ok()) status = store();
  if (!status.ok()) {
    for (const auto& step : undo) step();
    ports_->SettleTunnels();
    return status;
  }
  const bool tunnel_changed = ports_->CloseTunnels();
  const Config before = std::exchange(config_, transaction.Staged());
  absl::flat_hash_set<PortId> changed;
  std::vector<PortId> removed;
  if (before.ports.Get() != config_.ports.Get()) {
    for (const auto& [name, port] : *config_.ports) {
      const PortConfig* old = before.FindPort(name);
      if (old == nullptr || *old != port) changed.insert(port.id);
    }
    for (const auto& [name, port] : *before.ports) {
      if (config_.FindPort(name) == nullptr) removed.push_back(port.id);
    }
    changed.insert(removed.begin(), removed.end());
  }
  const bool any_port = !changed.empty();
  ListenForRoutes();
  Publish(transaction.Rules(), std::move(changed), now, services_->Apply(before, config_));
  if (any_port) {
    services_->ForgetMoved(before, config_);
    flows_->Enforce(now);
  }
  // A filter that is being added must not arrive after its device has been swept of them, and
  // a tunnel's old flow must not meet another key's packets.
  if (!removed.empty() || tunnel_changed) AwaitWithdrawals().IgnoreError();
  for (const PortId id : removed) ports_->Remove(id);
  if (any_port) ports_->SettleTunnels();
  if (any_port) FollowDevices(now);
  ListenForRoutes();
  accounts_->Forget(transaction.Rules(), removed);
  SaveCounts();
  return absl::OkStatus();
}

std::shared_ptr<const Pipeline> Dataplane::MakePipeline() const {
  auto next = std::make_shared<Pipeline>(pipeline_->Generation() + 1, &services_->GetState(),
                                         programs_->meters);
  for (const auto& [name, bridge] : config_.bridges) {
    next->AddBridge({name, bridge->tables, bridge->learned, services_->ResourcesOf(name),
                     bridge->spec.MacCapacity()});
    if (!bridge->taught) continue;
    for (const auto& [table, teachers] : *bridge->taught) next->AddTaughtTable(table);
  }
  for (const auto& [name, port] : *config_.ports) {
    const PortState& state = ports_->States().at(port.id);
    const PortConfig* peer = config_.PeerOf(port);
    next->AddPort(port.spec.bridge, port.id,
                  {.number = port.number,
                   .up = state.up || peer != nullptr,
                   .max_frame = state.MaxFrame(),
                   .refine = RefinerFor(state),
                   .patch = port.spec.options.kind == PortKind::kPatch,
                   .peer = peer != nullptr ? peer->id : PortId{},
                   .vlans = port.spec.vlans,
                   .ifindex = state.ifindex,
                   .tunnel = state.tunnel,
                   .role = GetUnderlay().RoleOf(state),
                   .container = port.spec.labels.contains(kContainerLabel)});
  }
  return next;
}

// Those whose part in the underlay is no longer what the pipeline says.
std::vector<PortId> Dataplane::PortsWithNewRoles() const {
  std::vector<PortId> ports;
  if (pipeline_->TunnelKinds().empty()) return ports;
  for (const auto& [id, state] : ports_->States()) {
    const Pipeline::Port* port = pipeline_->FindPort(id);
    if (port != nullptr && port->role != GetUnderlay().RoleOf(state)) ports.push_back(id);
  }
  return ports;
}

void Dataplane::Publish(const RuleChangesMap& rules, absl::flat_hash_set<PortId> ports,
                        absl::Time now, bool resources) {
  const std::shared_ptr<const Pipeline> next = MakePipeline();
  for (const PortId id : PortsWithNewRoles()) ports.insert(id);
  // With a new kind of tunnel, what any port's flows have let through may be its outer packets.
  if (!std::ranges::includes(pipeline_->TunnelKinds(), next->TunnelKinds())) {
    for (const auto& [name, port] : *config_.ports) ports.insert(port.id);
  }
  // The old one is kept until the workers have let go, so that none of them has to free it.
  const std::shared_ptr<const Pipeline> old = std::exchange(pipeline_, next);
  whole_tables_->Update(*next, rules, resources || !ports.empty());
  flows_->Publish(next, Impact(rules, std::move(ports), *old, *next, resources), now);
}

void Dataplane::PublishStates(const std::vector<PortId>& changed, absl::Time now) {
  if (changed.empty() && PortsWithNewRoles().empty()) return;
  Publish({}, {changed.begin(), changed.end()}, now);
  for (const PortId id : changed) {
    const PortConfig& port = *config_.FindPort(ports_->States().at(id).name);
    events_.entities.Append({Event::Type::kPut, std::make_shared<PortView>(ViewPort(port))});
  }
}

void Dataplane::ListenForRoutes() {
  if (std::exchange(hears_routes_, ports_->AnyTunnel()) == ports_->AnyTunnel()) return;
  route_monitor_->Listen(hears_routes_);
  if (!hears_routes_) return;
  services_->GetState().paths.Refresh([](const Path& /*unheard*/) { return true; });
  GetUnderlay().RoutesChanged();
}

void Dataplane::FollowRoutes(absl::Time now) {
  const RouteMonitor::Changes changes = route_monitor_->Read();
  services_->GetState().paths.Refresh([&](const Path& path) {
    return changes.routes || changes.neighbours.contains(path.next_hop);
  });
  if (!changes.routes) return;
  GetUnderlay().RoutesChanged();
  FollowDevices(now);
}

std::optional<uint64_t> Dataplane::Activity() {
  if (flows_->NeedsRounds()) return std::nullopt;
  SaveCounts();
  const auto& decided = accounts_->Saved().decided;
  return std::reduce(decided.begin(), decided.end(), pipeline_->Generation());
}

void Dataplane::Maintain(absl::Time now) {
  HarvestWholeTables();
  // Only a loss of power needs this: a daemon reads what the last one has left unread.
  if (now >= held_rules_due_) {
    HarvestHeldRules();
    held_rules_due_ = now + absl::Minutes(1);
  }
  if (pacer_.Wants(Activity(), now)) {
    flows_->Maintain(now);
    ++rounds_;
    last_round_ = MonotonicNow() - now;
    pacer_.Ran(now, last_round_);
  } else {
    flows_->SkipRound(now);
  }
  workers_->GetLedger().Drop(DropReason::kFragment, services_->Expire(config_, now));
  if (tier_list_->InDriver()) return;
  services_->GetState().paths.Maintain(now);
  PublishStates(ports_->Patrol(), now);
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
  workers_->Inject(frame, how);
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
  if (ports_->States().at(port->id).ifindex == 0) {
    return Error(absl::StatusCode::kFailedPrecondition, "PORT_GONE", "port ", name,
                 " has no device at present");
  }
  absl::StatusOr<CaptureRing*> ring = ports_->GetCaptures().Start(port->id, std::move(filter));
  if (absl::IsResourceExhausted(ring.status())) return WithReason(ring.status(), "LIMIT");
  if (ring.ok()) PublishCaptures(port->id, now);
  return ring;
}

void Dataplane::StopCapture(const CaptureRing* ring, absl::Time now) {
  const PortId id = ring->Port();
  ports_->GetCaptures().Stop(ring);
  PublishCaptures(id, now);
}

// Only flower's flows mind. Any port may be the underlay of a tunnel's.
void Dataplane::PublishCaptures(PortId id, absl::Time now) {
  if (!tiers_.contains(TierKind::kHw) && !tiers_.contains(TierKind::kTc)) return;
  absl::flat_hash_set<PortId> concerned;
  for (const auto& [other, state] : ports_->States()) {
    if (other == id || state.tunnel) concerned.insert(other);
  }
  Publish({}, std::move(concerned), now);
}

PortView Dataplane::ViewPort(const PortConfig& port) const {
  const auto state = ports_->States().find(port.id);
  if (state == ports_->States().end()) return {port};
  PortView view = {port, state->second, workers_->GetLedger().Port(port.id)};
  if (port.spec.options.kind != PortKind::kPatch) return view;
  view.state.up = config_.PeerOf(port) != nullptr;
  if (!view.state.up)
    view.state.warnings = {
        absl::StrCat("it waits for a patch port ", port.spec.peer, " whose peer it is")};
  return view;
}

void Dataplane::LogFlow(const FlowStatus& flow, bool gone) {
  if (events_.flow_watchers == 0) return;
  const FlowViewer viewer = Flows(flow.last_used);
  events_.flows.Append(
      {gone ? Event::Type::kDeleted : Event::Type::kPut,
       std::make_shared<FlowView>(gone ? viewer.ViewGone(flow) : viewer.View(flow))});
}

// Of all its places together.
uint64_t Dataplane::CapacityOf(const Tier& tier) const {
  absl::flat_hash_map<const void*, size_t> places;
  const auto add = [&](const Room& room) { places[room.place] = room.capacity; };
  if (tier.Kind() != TierKind::kHw) add(tier.RoomFor({}));
  for (const auto& [id, state] : ports_->States()) add(tier.RoomFor(id));
  uint64_t total = 0;
  for (const auto& [place, capacity] : places) {
    if (capacity == Room::kUnlimited) return 0;
    total += capacity;
  }
  return total;
}

void Dataplane::ViewStatus(StatusView& status) {
  status.connections = services_->GetState().connections.Size();
  status.max_connections = services_->GetState().connections.Capacity();
  status.large_tables = whole_tables_->View();
  status.placement_rounds = rounds_;
  status.placement_round = last_round_;
  status.workers = workers_->Stats();
  if (!tier_list_->InDriver()) ports_->CountPuntDrops();
  SaveCounts();
  const Accounts::Totals& totals = accounts_->Saved();
  status.drops = totals.drops;
  status.misses_to_host = totals.misses_to_host;
  for (const TierKind kind : kAllTiers) {
    status.tiers.push_back({.kind = kind,
                            .traffic = flows_->Traffic(kind),
                            .packets = totals.decided[static_cast<size_t>(kind)]});
  }
  for (size_t i = 0; const TierSlot& slot : tier_list_->Slots()) {
    TierView& view = status.tiers[i++];
    view.unavailable = slot.tier != nullptr ? slot.tier->Unavailable() : slot.unavailable;
    if (slot.tier != nullptr) view.capacity = CapacityOf(*slot.tier);
  }
}

}  // namespace flowtier
