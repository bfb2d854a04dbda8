#include "controller/switch/switch.h"

#include <poll.h>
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
  const MutexLock lock(self->mutex_);
  self->started_ = MonotonicNow();
  ASSIGN_OR_RETURN(self->store_, StateStore::Open(options.state_directory));
  self->store_id_ = self->store_->Id();
  // The kernel takes about as long over the programs as the store does over its rules.
  auto loading = std::async(std::launch::async, &StateStore::Load, &*self->store_, self->started_);
  auto dataplane =
      Dataplane::Start(options, StableHash(self->StoreId()),
                       std::bind_front(&PacketHub::Deliver, &self->packets_), self->events_);
  ASSIGN_OR_RETURN(StateStore::Contents contents, loading.get());
  ASSIGN_OR_RETURN(self->dataplane_, std::move(dataplane));
  // SQLite takes a damaged log for a shorter one.
  if (const uint64_t confirmed = self->dataplane_->ConfirmedRevision();
      contents.revision < confirmed) {
    return absl::DataLossError(
        absl::StrCat("the database in ", options.state_directory.string(), " has revision ",
                     contents.revision, ", but ", confirmed,
                     " was confirmed. Its -wal file is damaged or missing, or it is a backup; to "
                     "go on with it, delete the file `counts` there"));
  }
  RETURN_IF_ERROR(self->Recover(std::move(contents)));
  self->thread_ = std::thread(&Switch::Run, self.get());
  pthread_setname_np(self->thread_.native_handle(), "ft-controller");
  return self;
}

absl::Status Switch::Recover(StateStore::Contents contents) {
  revision_ = contents.revision;
  history_ = std::move(contents.history);
  RETURN_IF_ERROR(dataplane_->Recover(std::move(contents.config), contents.rules, MonotonicNow()));
  if (std::ranges::any_of(contents.rules, RuleTimeouts::HasTimeout)) {
    for (const auto& [name, bridge] : dataplane_->GetConfig().bridges) {
      for (const RulePtr& rule : bridge->SelectRules({})) timeouts_.Track(name, rule, started_);
    }
  }
  ExpireRules(MonotonicNow());
  return absl::OkStatus();
}

Switch::~Switch() {
  if (!thread_.joinable()) return;
  stop_.Ring();
  thread_.join();
  const MutexLock lock(mutex_);
  dataplane_->Stop(MonotonicNow());
  StorePendingRules();
}

void Switch::CheckAlive() {
  const MutexLock lock(mutex_);
  dataplane_->CheckWorkers();
}

void Switch::Run() {
  const auto [flows, changes, devices, tiers, pending_rules, routes, host_policy] = Fds();
  std::array<pollfd, 8> fds = {{{stop_.Fd(), POLLIN},
                                {flows, POLLIN},
                                {devices, POLLIN},
                                {tiers, POLLIN},
                                {changes, POLLIN},
                                {pending_rules, POLLIN},
                                {routes, POLLIN},
                                {host_policy, POLLIN}}};
  absl::Time next_maintenance = MonotonicNow();
  absl::Time next_pending_rules = next_maintenance;
  while (true) {
    const bool resting = MonotonicNow() < next_pending_rules;
    fds[5].fd = resting ? -1 : pending_rules;
    const absl::Time wake =
        resting ? std::min(next_pending_rules, next_maintenance) : next_maintenance;
    const int64_t wait = absl::ToInt64Milliseconds(wake - MonotonicNow()) + 1;
    poll(fds.data(), fds.size(), std::max<int64_t>(wait, 0));
    if (fds[0].revents != 0) return;

    const MutexLock lock(mutex_);
    const absl::Time now = MonotonicNow();
    if (fds[1].revents != 0 || fds[4].revents != 0) dataplane_->AdoptFlows(now);
    if (fds[2].revents != 0 || fds[7].revents != 0) dataplane_->FollowDevices(now);
    if (fds[3].revents != 0) dataplane_->FollowTiers(now);
    if (fds[6].revents != 0) dataplane_->FollowRoutes(now);
    if (fds[5].revents != 0) {
      // Traffic may teach without end, and must leave the lock and the disk to writers too.
      const absl::Time start = MonotonicNow();
      StorePendingRules();
      next_pending_rules = start + 4 * (MonotonicNow() - start);
    }
    if (now < next_maintenance) continue;
    dataplane_->Maintain(now);
    ExpireRules(now);
    next_maintenance = MonotonicNow() + kMaintenancePeriod;
  }
}

absl::StatusOr<WriteResult> Switch::Write(const WriteOptions& options,
                                          absl::FunctionRef<absl::Status(Transaction&)> stage) {
  RETURN_IF_ERROR(ValidateOwner(options.owner));
  if (options.request_id.size() > kMaxRequestId) {
    return InvalidError("request_id is longer than ", kMaxRequestId, " bytes");
  }
  ASSIGN_OR_RETURN(WriteResult result, Apply(options, stage));
  // Without the lock. An earlier write's stale flows may contradict this one too, so it waits for
  // all.
  if (!options.validate_only) RETURN_IF_ERROR(AwaitWithdrawals());
  return result;
}

absl::StatusOr<WriteResult> Switch::Apply(const WriteOptions& options,
                                          absl::FunctionRef<absl::Status(Transaction&)> stage) {
  const MutexLock lock(mutex_);
  if (const WriteOutcome* earlier = history_.Find(options.owner, options.request_id)) {
    return ResultOf(*earlier, dataplane_->GetConfig());
  }
  const uint64_t revision = history_.Revision(options.owner);
  if (options.expected_revision.value_or(revision) != revision) {
    return Error(absl::StatusCode::kAborted, "STALE_REVISION", "owner '", options.owner,
                 "' is at revision ", revision, ", not ", *options.expected_revision);
  }

  StorePendingRules();
  const Config base = dataplane_->GetConfig();
  Transaction transaction(base, options.owner, options.force || options.every_owner,
                          MonotonicNow());
  RETURN_IF_ERROR(stage(transaction));
  RETURN_IF_ERROR(transaction.Finish());
  RETURN_IF_ERROR(dataplane_->Check(transaction, options.force));
  WriteOutcome outcome = {.revision = revision, .counts = transaction.Count()};
  for (const auto& [name, index] : transaction.PortsPut()) outcome.ports.push_back(name);
  if (options.validate_only) {
    WriteResult result = ResultOf(outcome, transaction.Staged());
    for (PortView& view : result.ports) {
      ASSIGN_OR_RETURN(view.state.notices, dataplane_->Forecast(view.config));
    }
    return result;
  }

  if (outcome.counts.Any()) outcome.revision = history_.NextRevision(options.owner);
  StateStore::Change change = ChangeOf(base, transaction);
  if (!options.request_id.empty()) change.request = {options.owner, options.request_id, outcome};
  if (outcome.counts.Any()) {
    RETURN_IF_ERROR(Commit(change, options.force));
    StorePendingRules();  // Those that the old rules have taught meanwhile.
  } else if (change.request) {
    change.revision = revision_;
    change.owner_revisions.clear();
    RETURN_IF_ERROR(store_->Commit(change, MonotonicNow()));
  }
  if (change.request) history_.Remember(*std::move(change.request));
  return ResultOf(outcome, transaction.Staged());
}

StateStore::Change Switch::ChangeOf(const Config& base, const Transaction& transaction) {
  return {base, transaction, revision_ + 1, history_.RevisionsAfter(transaction)};
}

WriteResult Switch::ResultOf(const WriteOutcome& outcome, const Config& config) const {
  WriteResult result = {outcome.revision, outcome.counts};
  for (const std::string& name : outcome.ports) {
    if (const PortConfig* port = config.FindPort(name))
      result.ports.push_back(dataplane_->ViewPort(*port));
  }
  return result;
}

absl::StatusOr<uint64_t> Switch::Teardown() {
  const MutexLock lock(mutex_);
  const Config base = dataplane_->GetConfig();
  Transaction transaction(base, "", true, MonotonicNow());
  for (const auto& [name, bridge] : base.bridges) {
    if (name != kDefaultBridge) RETURN_IF_ERROR(transaction.DeleteBridge(name));
  }
  RETURN_IF_ERROR(transaction.DeleteRules(kDefaultBridge, {}));
  RETURN_IF_ERROR(transaction.DeletePorts({.bridge = kDefaultBridge}));
  for (const ResourceKind kind :
       {ResourceKind::kGroup, ResourceKind::kMeter, ResourceKind::kZone}) {
    RETURN_IF_ERROR(transaction.DeleteResources(kind, kDefaultBridge));
  }
  RETURN_IF_ERROR(Commit(ChangeOf(base, transaction), true));
  StorePendingRules();
  dataplane_->GetServices().GetState().connections.Flush({}, MonotonicNow());
  dataplane_->RemoveOwnDevices();
  return transaction.Count().removed;
}

void Switch::ExpireRules(absl::Time now) {
  const std::vector<RuleTimeouts::Expired> due = timeouts_.Due(now);
  if (due.empty()) return;
  const Config base = dataplane_->GetConfig();
  Transaction transaction(base, "", true, now);
  Causes causes;
  for (const auto& [bridge, rule, hard] : due) {
    transaction.DeleteRule(bridge, rule->spec).IgnoreError();  // It exists.
    causes[rule.get()] = hard ? Event::Type::kHardTimeout : Event::Type::kIdleTimeout;
  }
  transaction.Finish().IgnoreError();  // It has only deleted rules.
  // No owner's revision advances. After a failure, the rules are due again in the next round.
  const absl::Status status = Commit({base, transaction, revision_ + 1}, true, causes);
  if (!std::exchange(cannot_expire_, !status.ok()) && !status.ok()) {
    spdlog::error("rules cannot expire: {}", std::string(status.message()));
  }
}

// No owner's revision advances. After a failure, the next packets teach the rules again.
void Switch::StorePendingRules() {
  PendingRules& waiting = dataplane_->GetServices().GetState().pending_rules;
  const std::vector<PendingRule> pending_rules = waiting.Take();
  if (pending_rules.empty()) return;
  const Config base = dataplane_->GetConfig();
  Transaction transaction(base, "", true, MonotonicNow());
  for (const auto& [bridge, rule, parent] : pending_rules) {
    if (parent == nullptr || parent->id != 0) transaction.Learn(bridge, rule);
  }
  const absl::Status status = transaction.Count().Any()
                                  ? Commit({base, transaction, revision_ + 1}, true)
                                  : absl::OkStatus();
  waiting.Forget(pending_rules);
  if (!std::exchange(cannot_learn_, !status.ok()) && !status.ok()) {
    spdlog::error("learned rules cannot be kept: {}", std::string(status.message()));
  }
}

absl::Status Switch::Commit(const StateStore::Change& change, bool force, const Causes& causes) {
  const Config& before = change.before;
  const Transaction& transaction = change.transaction;
  const absl::Time now = MonotonicNow();
  RETURN_IF_ERROR(dataplane_->Commit(
      transaction, force,
      [&]()
          ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return store_->Commit(change, MonotonicNow()); },
      now));
  dataplane_->ConfirmedRevision() = revision_ = change.revision;
  history_.SetRevisions(change.owner_revisions);
  timeouts_.Apply(transaction.Rules());

  // In an order in which they could be applied one by one.
  const Config& after = dataplane_->GetConfig();
  LogEntities(before, after, Event::Type::kPut);
  LogResources(before, after, Event::Type::kPut);
  for (const auto& [name, changes] : transaction.Rules()) {
    const BridgeConfig* bridge = after.FindBridge(name);
    for (const RulePtr& rule : changes.added)
      events_.entities.Append({Event::Type::kPut, RuleView{name, rule}});
    for (const RulePtr& rule : changes.removed) {
      if (bridge != nullptr && bridge->FindRule(rule->spec) != nullptr) continue;  // Replaced.
      const auto cause = causes.find(rule.get());
      events_.entities.Append(
          {cause == causes.end() ? Event::Type::kDeleted : cause->second, RuleView{name, rule}});
    }
  }
  LogResources(after, before, Event::Type::kDeleted);
  LogEntities(after, before, Event::Type::kDeleted);
  return absl::OkStatus();
}

// Logs the bridges and ports that `to` has and `from` lacks or, for kPut, has otherwise.
void Switch::LogEntities(const Config& from, const Config& to, Event::Type type) {
  const bool put = type == Event::Type::kPut;
  const auto log_bridges = [&] {
    for (const auto& [name, bridge] : to.bridges) {
      const BridgeConfig* other = from.FindBridge(name);
      if (other == nullptr ||
          (put && (other->spec != bridge->spec || other->owner != bridge->owner))) {
        events_.entities.Append({type, std::make_shared<BridgeView>(ViewBridge(to, *bridge))});
      }
    }
  };
  if (put) log_bridges();
  if (from.ports.Get() != to.ports.Get()) {
    for (const auto& [name, port] : *to.ports) {
      const PortConfig* other = from.FindPort(name);
      const bool paired = to.PeerOf(port) != nullptr;
      if (other == nullptr ||
          (put && (*other != port || paired != (from.PeerOf(*other) != nullptr)))) {
        events_.entities.Append({type, std::make_shared<PortView>(dataplane_->ViewPort(port))});
      }
    }
  }
  if (!put) log_bridges();
}

void Switch::LogResources(const Config& from, const Config& to, Event::Type type) {
  from.ForEachNewResource(to, [&](const ResourcePtr& resource) {
    const bool replaced = from.FindResource(resource->key) != nullptr;
    if (type == Event::Type::kDeleted && replaced) return;
    events_.entities.Append({type, std::make_shared<const ResourceView>(ResourceView{resource})});
  });
}

absl::Status Switch::SendPacket(absl::Span<const uint8_t> frame, const Injection& how) {
  const MutexLock lock(mutex_);
  if (dataplane_->GetConfig().FindBridge(how.bridge) == nullptr)
    return NoSuchBridgeError(how.bridge);
  return dataplane_->Inject(frame, how);
}

absl::Status Switch::Capture(const std::string& port, CaptureFilter filter,
                             absl::FunctionRef<absl::Status(CaptureRing&)> read) {
  CaptureRing* ring;
  {
    const MutexLock lock(mutex_);
    ASSIGN_OR_RETURN(ring, dataplane_->StartCapture(port, std::move(filter), MonotonicNow()));
  }
  absl::Status status = AwaitWithdrawals();
  if (status.ok()) status = read(*ring);
  const MutexLock lock(mutex_);
  dataplane_->StopCapture(ring, MonotonicNow());
  return status;
}

Config Switch::GetConfig() {
  const MutexLock lock(mutex_);
  return dataplane_->GetConfig();
}

Switch::Snapshot Switch::GetSnapshot() {
  const MutexLock lock(mutex_);
  dataplane_->HarvestHeldRules();
  dataplane_->Harvest(MonotonicNow());
  StorePendingRules();
  Snapshot snapshot = {dataplane_->GetConfig(), ViewPorts(), events_.entities.End()};
  for (const auto& [key, resource] : *snapshot.config.resources) {
    snapshot.resources.push_back(dataplane_->GetServices().View(resource));
  }
  return snapshot;
}

std::vector<PortView> Switch::ViewPorts() const {
  std::vector<PortView> ports;
  for (const auto& [name, port] : *dataplane_->GetConfig().ports) {
    ports.push_back(dataplane_->ViewPort(port));
  }
  std::ranges::sort(ports, {}, [](const PortView& port) {
    return std::tie(port.config.spec.bridge, port.config.number);
  });
  return ports;
}

StatusView Switch::GetStatus(std::vector<PortView>* ports) {
  const MutexLock lock(mutex_);
  const absl::Time now = MonotonicNow();
  const Config& config = dataplane_->GetConfig();
  StatusView status = {.revision = revision_,
                       .owner_revisions = history_.Revisions(),
                       .bridges = config.bridges.size(),
                       .ports = config.ports->size(),
                       .rules = config.CountRules(),
                       .uptime = now - started_};
  dataplane_->Harvest(now);
  dataplane_->ViewStatus(status);
  if (ports != nullptr) *ports = ViewPorts();
  return status;
}

absl::StatusOr<std::vector<FlowView>> Switch::GetFlows(const FlowQuery& query) {
  const MutexLock lock(mutex_);
  const absl::Time now = MonotonicNow();
  dataplane_->Harvest(now);
  return dataplane_->Flows(now).List(query);
}

std::vector<Connection> Switch::GetConnections(const ConnectionFilter& filter) {
  const MutexLock lock(mutex_);
  const absl::Time now = MonotonicNow();
  dataplane_->Harvest(now);
  return dataplane_->GetServices().GetState().connections.List(filter, now);
}

std::vector<FdbEntryView> Switch::GetFdb(const std::string& bridge) {
  const MutexLock lock(mutex_);
  const absl::Time now = MonotonicNow();
  dataplane_->Harvest(now);
  return dataplane_->GetServices().ListFdb(dataplane_->GetConfig(), bridge, now);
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
  size_t removed;
  {
    const MutexLock lock(mutex_);
    removed = flush(dataplane_->GetServices());
    dataplane_->Enforce(MonotonicNow());
  }
  RETURN_IF_ERROR(AwaitWithdrawals());
  return removed;
}

absl::StatusOr<Explanation> Switch::Explain(ExplainQuery query) {
  const MutexLock lock(mutex_);
  StorePendingRules();
  dataplane_->AdoptFlows(MonotonicNow());
  dataplane_->HarvestHeldRules();
  return Answer(std::move(query), dataplane_->Flows(MonotonicNow()));
}

}  // namespace flowtier
