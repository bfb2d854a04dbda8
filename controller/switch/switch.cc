#include "controller/switch/switch.h"

#include <malloc.h>
#include <net/if.h>
#include <pthread.h>

#include <algorithm>
#include <future>

#include "controller/config/errors.h"
#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"
#include "spdlog/spdlog.h"

namespace flowtier {
namespace {

constexpr absl::Duration kMaintenancePeriod =
    absl::Milliseconds(static_cast<int>(1000 * kRoundSeconds));
constexpr size_t kMaxRequestId = 128;

}  // namespace

absl::StatusOr<std::unique_ptr<Switch>> Switch::Start(const DataplaneOptions& options) {
  std::unique_ptr<Switch> self(new Switch);
  self->started_ = MonotonicNow();
  ASSIGN_OR_RETURN(StateStore store, StateStore::Open(options.state_directory));
  self->store_id_ = store.Id();
  // The kernel takes about as long over the programs as the store does over its rules.
  auto loading = std::async(std::launch::async, &StateStore::Load, &store, self->started_);
  auto started =
      Dataplane::Start(self->dataplane_.GetMutex(), options, StableHash(self->StoreId()),
                       std::bind_front(&PacketHub::Deliver, &self->packets_), self->events_);
  ASSIGN_OR_RETURN(StateStore::Contents contents, loading.get());
  ASSIGN_OR_RETURN(std::unique_ptr<Dataplane> dataplane, std::move(started));
  // SQLite takes a damaged log for a shorter one.
  if (const uint64_t confirmed = dataplane->ConfirmedRevision(); contents.revision < confirmed) {
    return absl::DataLossError(
        absl::StrCat("the database in ", options.state_directory.string(), " has revision ",
                     contents.revision, ", but ", confirmed,
                     " was confirmed. Its -wal file is damaged or missing, or it is a backup; to "
                     "go on with it, delete the file `counts` there"));
  }
  self->state_ = &dataplane->GetServices().GetState();
  self->tiers_ = &dataplane->Tiers();
  self->dataplane_.Set(std::move(dataplane));
  RETURN_IF_ERROR(
      self->dataplane_.Lock()->Recover(contents.config, contents.rules, MonotonicNow()));
  if (std::ranges::any_of(contents.rules, RuleTimeouts::HasTimeout)) {
    for (const auto& [name, bridge] : contents.config.bridges) {
      for (const RulePtr& rule : bridge->SelectRules({}))
        self->timeouts_.Track(name, rule, self->started_);
    }
  }
  self->writer_.emplace(std::move(store), std::move(contents), self->dataplane_,
                        self->events_.entities, self->timeouts_);
  self->ExpireRules(MonotonicNow());
  ASSIGN_OR_RETURN(self->sampler_, Sampler::Open(self->dataplane_, self->packets_));

  for (const auto& [name, run] :
       {std::pair("ft-flows", &Switch::FollowFlows),
        std::pair("ft-devices", &Switch::FollowDevices), std::pair("ft-rounds", &Switch::RunRounds),
        std::pair("ft-bfd", &Switch::RunBfd), std::pair("ft-learning", &Switch::Learn),
        std::pair("ft-samples", &Switch::RunSampler), std::pair("ft-sync", &Switch::SyncStore)}) {
    pthread_setname_np(self->threads_.emplace_back(run, self.get()).native_handle(), name);
  }
  return self;
}

Switch::~Switch() {
  if (threads_.empty()) return;
  stop_.Ring();
  for (std::thread& thread : threads_) thread.join();
  dataplane_.Lock()->Stop(MonotonicNow());
  StorePendingRules();
}

void Switch::CheckAlive() { dataplane_.Lock()->CheckWorkers(); }

void Switch::FollowFlows() {
  const Dataplane::Descriptors fds = dataplane_.Lock()->Fds();
  while (const auto ready = WaitUnless(stop_, absl::InfiniteDuration(), fds.new_flows,
                                       fds.state_changes, fds.tiers)) {
    const auto [flows, changes, tiers] = *ready;
    const Guarded<Dataplane>::Access dataplane = dataplane_.Lock();
    if (flows || changes) dataplane->AdoptFlows(MonotonicNow());
    if (tiers) dataplane->FollowTiers(MonotonicNow());
  }
}

void Switch::FollowDevices() {
  const Dataplane::Descriptors fds = dataplane_.Lock()->Fds();
  while (const auto ready = WaitUnless(stop_, absl::InfiniteDuration(), fds.routes, fds.devices,
                                       fds.host_policy)) {
    const bool routes = ready->front();
    const Guarded<Dataplane>::Access dataplane = dataplane_.Lock();
    routes ? dataplane->FollowRoutes(MonotonicNow()) : dataplane->FollowDevices(MonotonicNow());
  }
}

void Switch::RunRounds() {
  writer_->PurgeOldDrafts();
  bool has_freed_much = true;
  do {
    const absl::Time now = MonotonicNow();
    dataplane_.Lock()->Maintain(now);
    ExpireRules(now);
    DeletePortsWithoutDevices();
    // A round later, the request has been freed too. The allocator would keep all that for itself.
    if (std::exchange(has_freed_much, writer_->TakeLargeWrite())) malloc_trim(0);
  } while (WaitUnless(stop_, kMaintenancePeriod));
}

void Switch::RunBfd() {
  PacketHub::Subscription packets(packets_, [](const PacketInContext& context) {
    return context.action.reason == action::PacketInReason::kBfd;
  });
  const int configured = dataplane_.Lock()->Fds().bfd;
  absl::Time due;
  do {
    due = dataplane_.Lock()->RunBfd(packets, MonotonicNow());
  } while (WaitUnless(stop_, std::max(due - MonotonicNow(), absl::ZeroDuration()), configured,
                      packets.Fd()));
}

// It waits a while for a backlog, since storing that would slow the rest of its burst of writes.
void Switch::SyncStore() {
  constexpr absl::Duration kLeastPeriod = absl::Milliseconds(250);
  constexpr absl::Duration kBurst = absl::Milliseconds(400);
  const auto wait_until = [&](absl::Time time) {
    return WaitUnless(stop_, std::max(time - MonotonicNow(), absl::ZeroDuration()));
  };
  absl::Status last;
  absl::Time began;
  for (bool going = true; going;) {
    going = WaitUnless(stop_, absl::InfiniteDuration(), writer_->UnsyncedFd()) &&
            wait_until(began + kLeastPeriod) && wait_until(writer_->BacklogSince() + kBurst);
    began = MonotonicNow();
    const absl::Status status = writer_->Sync();
    if (std::exchange(last, status) != status && !status.ok())
      spdlog::error("rules that are in force are not on disk: {}", std::string(status.message()));
  }
}

// Traffic may teach without end, and must leave the disk to writers too.
void Switch::Learn() {
  while (WaitUnless(stop_, absl::InfiniteDuration(), state_->pending_rules.Fd())) {
    const absl::Time start = MonotonicNow();
    StorePendingRules();
    WaitUnless(stop_, 3 * (MonotonicNow() - start));
  }
}

absl::Status Switch::Check(const WriteOptions& options) {
  RETURN_IF_ERROR(ValidateOwner(options.owner));
  if (options.request_id.size() <= kMaxRequestId) return absl::OkStatus();
  return InvalidError("request_id is longer than ", kMaxRequestId, " bytes");
}

absl::StatusOr<WriteResult> Switch::Write(const WriteOptions& options,
                                          absl::FunctionRef<absl::Status(Transaction&)> stage) {
  RETURN_IF_ERROR(Check(options));
  StorePendingRules();
  ASSIGN_OR_RETURN(WriteResult result, writer_->Write({options, stage}));
  if (!options.validate_only) RETURN_IF_ERROR(FinishWriting());
  return result;
}

std::vector<std::optional<absl::StatusOr<WriteResult>>> Switch::WriteTogether(
    absl::Span<const Writer::Request> requests, absl::FunctionRef<void()> stored) {
  StorePendingRules();
  auto results = writer_->WriteTogether(requests, stored);
  const absl::Status finished = FinishWriting();
  for (auto& result : results) {
    if (result && result->ok() && !finished.ok()) result = finished;
  }
  return results;
}

absl::Status Switch::FinishWriting() {
  StorePendingRules();  // Those that the old rules have taught meanwhile.
  // An earlier write's stale flows may contradict this one too, so it waits for all.
  return AwaitWithdrawals(*tiers_);
}

absl::StatusOr<uint64_t> Switch::Teardown() {
  const auto delete_all = [](Transaction& transaction) -> absl::Status {
    for (const auto& [name, bridge] : transaction.Base().bridges) {
      if (name != kDefaultBridge) RETURN_IF_ERROR(transaction.DeleteBridge(name));
    }
    RETURN_IF_ERROR(transaction.DeleteRules(kDefaultBridge, {}));
    RETURN_IF_ERROR(transaction.DeletePorts({.bridge = kDefaultBridge}));
    for (const ResourceInfo& resource : kResources)
      RETURN_IF_ERROR(transaction.DeleteResources(resource.kind, kDefaultBridge));
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(const WriteResult result, writer_->Write({{.force = true}, delete_all}));
  StorePendingRules();
  writer_->WithSteadyPorts([&] {
    const Guarded<Dataplane>::Access dataplane = dataplane_.Lock();
    if (!dataplane->GetConfig().ports->empty()) return;  // A later write has added one.
    state_->connections.Flush({}, MonotonicNow());
    dataplane->RemoveOwnDevices();
  });
  return result.counts.removed;
}

// After a failure, the rules are due again in the next round.
void Switch::ExpireRules(absl::Time now) {
  const std::vector<RuleTimeouts::Expired> due = timeouts_.Due(now);
  if (due.empty()) return;
  Causes causes;
  for (const auto& [bridge, rule, hard] : due)
    causes[rule.get()] = hard ? Event::Type::kHardTimeout : Event::Type::kIdleTimeout;
  const auto expire = [&](Transaction& transaction) {
    for (const auto& [bridge, rule, hard] : due) {
      if (transaction.Staged().HasRule(bridge, rule))
        RETURN_IF_ERROR(transaction.DeleteRule(bridge, rule->spec));
    }
    return absl::OkStatus();
  };
  const absl::Status status =
      writer_->Write({{.force = true}, expire, /*by_switch=*/true, std::move(causes)}).status();
  if (!std::exchange(cannot_expire_, !status.ok()) && !status.ok()) {
    spdlog::error("rules cannot expire: {}", std::string(status.message()));
  }
  if (!status.ok()) return;
  for (const RuleTimeouts::Expired& expired : due) timeouts_.Forget(expired.rule);
}

// After a failure, it tries again in the next round.
void Switch::DeletePortsWithoutDevices() {
  if (dataplane_.Lock()->PortsToDelete().empty()) return;
  const auto remove = [&](Transaction& transaction) {
    const std::vector<PortConfig> ports = dataplane_.Lock()->PortsToDelete();
    for (const PortConfig& port : ports) {
      const PortConfig* staged = transaction.Staged().FindPort(port.spec.name);
      // Its device may be back, and yet to be taken.
      if (staged != nullptr && *staged == port && if_nametoindex(port.spec.name.c_str()) == 0)
        RETURN_IF_ERROR(transaction.DeletePort(port.spec.name));
    }
    return absl::OkStatus();
  };
  writer_->Write({{.force = true}, remove, /*by_switch=*/true}).IgnoreError();
}

// After a failure, the next packets teach the rules again.
void Switch::StorePendingRules() {
  PendingRules& waiting = state_->pending_rules;
  if (!waiting.Any()) return;
  const MutexLock lock(learning_);
  const std::vector<PendingRule> pending_rules = waiting.Take();
  if (pending_rules.empty()) return;
  const auto learn = [&](Transaction& transaction) {
    for (const auto& [bridge, rule, parent] : pending_rules)
      transaction.Learn(bridge, rule, parent);
    return absl::OkStatus();
  };
  const absl::Status status = writer_->Write({{.force = true}, learn, /*by_switch=*/true}).status();
  waiting.Forget(pending_rules);
  if (!std::exchange(cannot_learn_, !status.ok()) && !status.ok()) {
    spdlog::error("learned rules cannot be kept: {}", std::string(status.message()));
  }
}

absl::Status Switch::SendPacket(absl::Span<const uint8_t> frame, const Injection& how) {
  const Guarded<Dataplane>::Access dataplane = dataplane_.Lock();
  if (dataplane->GetConfig().FindBridge(how.bridge) == nullptr)
    return NoSuchBridgeError(how.bridge);
  return dataplane->Inject(frame, how);
}

absl::Status Switch::Capture(const std::string& port, CaptureFilter filter,
                             absl::FunctionRef<absl::Status(CaptureRing&)> read) {
  ASSIGN_OR_RETURN(CaptureRing* const ring,
                   dataplane_.Lock()->StartCapture(port, std::move(filter), MonotonicNow()));
  absl::Status status = AwaitWithdrawals(*tiers_);
  if (status.ok()) status = read(*ring);
  dataplane_.Lock()->StopCapture(ring, MonotonicNow());
  return status;
}

Config Switch::GetConfig() { return writer_->GetConfig(); }

Switch::Snapshot Switch::GetSnapshot() {
  StorePendingRules();
  Snapshot snapshot = [&] {
    const Guarded<Dataplane>::Access dataplane = dataplane_.Lock();
    dataplane->HarvestHeldRules();
    dataplane->Harvest(MonotonicNow());
    Snapshot taken = {dataplane->GetConfig(), dataplane->ViewPorts(), events_.entities.End()};
    for (const auto& [key, resource] : *taken.config.resources)
      taken.resources.push_back(dataplane->GetServices().View(resource));
    return taken;
  }();
  for (ResourceView& view : snapshot.resources) {
    const ResourceKey& key = view.resource->key;
    if (key.kind == ResourceKind::kExport) view.exported = sampler_->StatusOf(key);
  }
  return snapshot;
}

std::map<ResourceKey, Counts> Switch::GetMirrorCounts() {
  const std::shared_ptr<const Pipeline> pipeline = dataplane_.Lock()->GetPipeline();
  std::map<ResourceKey, Counts> all;
  for (const auto& [name, bridge] : pipeline->Bridges()) {
    for (const Mirror& mirror : bridge.mirrors)
      all[{ResourceKind::kMirror, name, mirror.id}] = mirror.counts->Read();
  }
  return all;
}

StatusView Switch::GetStatus(std::vector<PortView>* ports) {
  const Guarded<Dataplane>::Access dataplane = dataplane_.Lock();
  dataplane->Harvest(MonotonicNow());
  dataplane->HarvestPuntDrops();
  const Config& config = dataplane->GetConfig();
  auto [revision, owner_revisions] = writer_->GetRevisions();
  StatusView status = {.revision = revision,
                       .owner_revisions = std::move(owner_revisions),
                       .bridges = config.bridges.size(),
                       .ports = config.ports->size(),
                       .rules = config.CountRules(),
                       .uptime = MonotonicNow() - started_};
  dataplane->ViewStatus(status);
  if (ports != nullptr) *ports = dataplane->ViewPorts();
  return status;
}

std::vector<PortView> Switch::GetPorts(absl::FunctionRef<bool(const PortConfig&)> wanted,
                                       bool counted) {
  const Guarded<Dataplane>::Access dataplane = dataplane_.Lock();
  if (counted) dataplane->HarvestPorts(wanted, MonotonicNow());
  return dataplane->ViewPorts(wanted);
}

absl::StatusOr<std::vector<FlowView>> Switch::GetFlows(const FlowQuery& query) {
  const Guarded<Dataplane>::Access dataplane = dataplane_.Lock();
  const absl::Time now = MonotonicNow();
  dataplane->Harvest(now);
  return dataplane->ListFlows(query, now);
}

std::vector<Connection> Switch::GetConnections(const ConnectionFilter& filter) {
  dataplane_.Lock()->Harvest(MonotonicNow());
  return state_->connections.List(filter, MonotonicNow());
}

std::vector<FdbEntryView> Switch::GetFdb(const std::string& bridge) {
  dataplane_.Lock()->Harvest(MonotonicNow());
  return ListFdb(state_->macs, GetConfig(), bridge, MonotonicNow());
}

absl::StatusOr<uint64_t> Switch::FlushConnections(const ConnectionFilter& filter) {
  return Flush([&](Services& services) {
    return services.GetState().connections.Flush(filter, MonotonicNow());
  });
}

absl::StatusOr<uint64_t> Switch::FlushFdb(const std::string& bridge) {
  return Flush([&](Services& services) { return services.FlushFdb(bridge); });
}

absl::StatusOr<uint64_t> Switch::Flush(absl::FunctionRef<size_t(Services&)> flush) {
  const Guarded<Dataplane>::Access dataplane = dataplane_.Lock();
  const size_t removed = flush(dataplane->GetServices());
  dataplane->Enforce(MonotonicNow());
  RETURN_IF_ERROR(dataplane->AwaitWithdrawals());
  return removed;
}

absl::Status Switch::PurgeFlows() {
  const Guarded<Dataplane>::Access dataplane = dataplane_.Lock();
  dataplane->PurgeFlows(MonotonicNow());
  return dataplane->AwaitWithdrawals();
}

absl::StatusOr<Explanation> Switch::Explain(ExplainQuery query) {
  StorePendingRules();
  const Guarded<Dataplane>::Access dataplane = dataplane_.Lock();
  dataplane->AdoptFlows(MonotonicNow());
  dataplane->HarvestHeldRules();
  return Answer(std::move(query), dataplane->Flows(MonotonicNow()));
}

}  // namespace flowtier
