#include "controller/switch/writer.h"

#include <algorithm>

#include "controller/config/errors.h"
#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"
#include "spdlog/spdlog.h"

namespace flowtier {
namespace {

// In rules. Staging or storing so many takes a few milliseconds.
constexpr size_t kLargestSmallWrite = 2048;

// A write that others keep overtaking gets the store to itself in the end.
constexpr int kMostAttemptsUnlocked = 3;

// It never leaves this file.
absl::Status Overtaken() { return absl::CancelledError("another write has come first"); }

}  // namespace

// One try at a write.
struct Writer::Attempt {
  const WriteOptions& Options() const { return request.options; }
  bool IsLarge() const { return transaction->Work() > kLargestSmallWrite; }

  const Request& request;
  bool must_be_brief = false;  // Others wait while it is staged.
  std::list<Attempt*>::iterator place;

  // As staged.
  uint64_t base_revision = 0;
  std::optional<Transaction> transaction;  // Unset if the request has been made before.
  WriteOutcome outcome;
  std::set<std::string> owners;  // Whose revisions it advances.
  bool changes_ports = false;
  std::optional<WriteEvents> events;
  // The changes that have been published since. Under the writer's lock.
  std::vector<std::shared_ptr<const RuleChangesMap>> meanwhile;

  // What it has taken beforehand.
  std::optional<DeviceClaims> devices;
  std::optional<Draft> draft;
  std::optional<WholeTables::Prepared> whole_tables;

  // Whoever commits it sets these.
  std::optional<absl::Status> result;
  std::vector<std::shared_future<void>> awaited;
};

// The writes of one turn at the store.
struct Writer::Batch {
  Config after;
  uint64_t revision;
  std::vector<Attempt*> writes;  // That change something.
  std::shared_ptr<RuleChangesMap> rules = std::make_shared<RuleChangesMap>();
  WriteHistory::Revisions owner_revisions;
  std::vector<WriteHistory::Request> requests;
  bool sync = false;
};

Writer::Writer(StateStore store, StateStore::Contents contents, Guarded<Dataplane>& dataplane,
               EventLog& events, RuleTimeouts& timeouts)
    : dataplane_(dataplane),
      events_(events),
      timeouts_(timeouts),
      config_(std::move(contents.config)),
      revision_(contents.revision),
      history_(std::move(contents.history)),
      old_drafts_(std::move(contents.drafts)) {
  store_.Set(std::make_unique<StateStore>(std::move(store)));
}

Config Writer::GetConfig() {
  const MutexLock lock(mutex_);
  return config_;
}

Writer::Revisions Writer::GetRevisions() {
  const MutexLock lock(mutex_);
  return {revision_, history_.AllRevisions()};
}

void Writer::WithSteadyPorts(absl::FunctionRef<void()> work) {
  const MutexLock lock(ports_);
  work();
}

// What it has not changed may be so only by the backlog, and must outlast a kill all the same.
bool Writer::MayRestOn(const WriteBacklog& backlog, const Request& request) {
  const WriteOptions& options = request.options;
  if (backlog.Empty() || options.sync_later || options.validate_only || request.by_switch)
    return false;
  return options.force || options.every_owner || backlog.HasWriteOf(options.owner);
}

absl::Status Writer::StoreBacklogFor(const Request& request) {
  if (request.options.sync_later || !any_synced_later_) return absl::OkStatus();
  const Guarded<StateStore>::Access store = store_.Lock();
  if (!MayRestOn(store->GetBacklog(), request)) return absl::OkStatus();
  return store->Sync(MonotonicNow(), store_.GetMutex());
}

absl::StatusOr<WriteResult> Writer::Write(const Request& request) {
  if (request.options.sync_later) any_synced_later_ = true;
  RETURN_IF_ERROR(StoreBacklogFor(request));
  std::unique_lock ports(ports_, std::defer_lock);
  for (int attempts = 0;; ++attempts) {
    StoreLock store;
    if (attempts >= kMostAttemptsUnlocked) {
      if (!ports) ports.lock();
      store.emplace(store_.Lock());
    }
    Attempt write = {request};
    const absl::Status status = Try(write, ports, store);
    End(write, store);
    if (status == Overtaken()) continue;
    if (ports) ports.unlock();
    RETURN_IF_ERROR(status);
    RETURN_IF_ERROR(StoreBacklogFor(request));  // What has come meanwhile.
    for (const std::shared_future<void>& other : write.awaited) other.wait();
    return ResultOf(write);
  }
}

std::vector<std::optional<absl::StatusOr<WriteResult>>> Writer::WriteTogether(
    absl::Span<const Request> requests, absl::FunctionRef<void()> stored) {
  StoreLock store(store_.Lock());
  std::list<Attempt> writes;
  std::vector<Attempt*> to_commit;
  for (const Request& request : requests) {
    Attempt& write = writes.emplace_back(Attempt{.request = request, .must_be_brief = true});
    const absl::StatusOr<bool> is_new = Begin(write, nullptr);
    const bool must_wait = !write.awaited.empty() || MayRestOn((*store)->GetBacklog(), request);
    write.result = must_wait ? Overtaken() : is_new.status();
    if (write.result->ok() && *is_new) to_commit.push_back(&write);
  }
  std::optional<Batch> batch = Store(to_commit, store);
  stored();
  if (batch) Publish(*batch, store);
  std::vector<std::optional<absl::StatusOr<WriteResult>>> results;
  for (Attempt& write : writes) {
    End(write, store);
    auto& result = results.emplace_back();
    if (*write.result != Overtaken()) result = write.result->ok() ? ResultOf(write) : *write.result;
  }
  return results;
}

absl::Status Writer::Try(Attempt& write, std::unique_lock<Mutex>& ports, StoreLock& store) {
  const WriteOptions& options = write.Options();
  Config base;
  ASSIGN_OR_RETURN(const bool is_new, Begin(write, &base));
  if (!is_new) return absl::OkStatus();
  RETURN_IF_ERROR(Stage(write, base));
  if (write.changes_ports && !options.validate_only && !ports) {
    ports.lock();
    if (GetConfig().ports.Get() != base.ports.Get()) return Overtaken();
  }
  if (!write.outcome.ports.empty())
    RETURN_IF_ERROR(dataplane_.Lock()->Check(*write.transaction, options.force));
  if (options.validate_only || (!write.outcome.counts.Any() && options.request_id.empty()))
    return absl::OkStatus();

  const bool has_store = store.has_value();
  RETURN_IF_ERROR(Prepare(write, store));
  if (!has_store && !write.IsLarge() && !write.changes_ports) return CommitWithOthers(write);
  if (!has_store) RETURN_IF_ERROR(CatchUp(write, store));
  Commit({&write}, store);
  return *write.result;
}

// False, with the outcome set, if the request has been made before.
absl::StatusOr<bool> Writer::Begin(Attempt& write, Config* base) {
  const WriteOptions& options = write.Options();
  const MutexLock lock(mutex_);
  write.place = attempts_.insert(attempts_.end(), &write);
  write.base_revision = revision_;
  if (base != nullptr) *base = config_;
  if (!options.validate_only) FollowWritesInProgress(write);
  if (const WriteOutcome* earlier = history_.Find(options.owner, options.request_id)) {
    write.outcome = *earlier;
    return false;
  }
  write.outcome.revision = history_.Revision(options.owner);
  RETURN_IF_ERROR(CheckRevision(options, {}));
  return true;
}

void Writer::End(Attempt& write, StoreLock& store) {
  store.reset();
  {
    const MutexLock lock(mutex_);
    attempts_.erase(write.place);
  }
  if (write.devices) dataplane_.Lock()->GiveBack(*write.devices, MonotonicNow());
  if (write.whole_tables) dataplane_.Lock()->GiveBack(*write.whole_tables);
  if (write.draft) Purge(write.draft->GetId());
  if (write.whole_tables) large_write_ended_ = true;
}

absl::Status Writer::CheckRevision(const WriteOptions& options,
                                   const WriteHistory::Revisions& changes) {
  const uint64_t revision = history_.Revision(options.owner, changes);
  if (options.expected_revision.value_or(revision) == revision) return absl::OkStatus();
  return Error(absl::StatusCode::kAborted, "STALE_REVISION", "owner '", options.owner,
               "' is at revision ", revision, ", not ", *options.expected_revision);
}

// A write may rest on the rules of such a one, and is not in force until those are.
void Writer::FollowWritesInProgress(Attempt& write) {
  const WriteOptions& options = write.Options();
  if (write.request.by_switch) return;
  for (const auto& [owners, revalidated] : in_progress_) {
    if (options.force || options.every_owner || owners.contains(options.owner))
      write.awaited.push_back(revalidated);
  }
}

absl::Status Writer::Stage(Attempt& write, const Config& base) {
  const WriteOptions& options = write.Options();
  Transaction& transaction = write.transaction.emplace(
      base, options.owner, options.force || options.every_owner, MonotonicNow());
  RETURN_IF_ERROR(write.request.stage(transaction));
  if (write.must_be_brief && transaction.RemovesTeacher()) return Overtaken();
  RETURN_IF_ERROR(transaction.Finish());
  write.outcome.counts = transaction.Count();
  write.outcome.ports.clear();
  for (const auto& [name, index] : transaction.PortsPut()) write.outcome.ports.push_back(name);
  if (!write.request.by_switch) write.owners = transaction.OwnersAffected();
  write.changes_ports = !PortDifference(base, transaction.Staged()).changed.empty();
  write.events.emplace(transaction, write.request.causes);
  return absl::OkStatus();
}

// Takes all that can fail, and does all that takes long.
absl::Status Writer::Prepare(Attempt& write, StoreLock& store) {
  const Transaction& transaction = *write.transaction;
  if (AddsTracking(transaction))
    RETURN_IF_ERROR(dataplane_.Lock()->ReserveConnections(MonotonicNow()));
  if (write.changes_ports) {
    RETURN_IF_ERROR(dataplane_.Lock()->TakeDevices(transaction, write.Options().force,
                                                   write.devices.emplace()));
  }
  if (store || !write.IsLarge() || CountChanges(transaction.Rules()) <= kLargestSmallWrite)
    return absl::OkStatus();
  const bool sync = !write.Options().sync_later || write.changes_ports;
  RETURN_IF_ERROR(store_.Lock()->Prepare(transaction.Rules(), sync, write.draft, MonotonicNow(),
                                         store_.GetMutex()));
  write.whole_tables = dataplane_.Lock()->PrepareWholeTables(transaction);
  return absl::OkStatus();
}

// Takes the store once there is little left to rebase a large write on.
absl::Status Writer::CatchUp(Attempt& write, StoreLock& store) {
  const auto is_far_behind = [&] {
    const MutexLock lock(mutex_);
    size_t changes = 0;
    for (const auto& rules : write.meanwhile) changes += CountChanges(*rules);
    return changes > kLargestSmallWrite;
  };
  int passes = 0;
  do {
    store.reset();
    if (write.IsLarge()) RETURN_IF_ERROR(Rebase(write));
    store.emplace(store_.Lock());
  } while (write.IsLarge() && is_far_behind() && ++passes < kMostAttemptsUnlocked);
  return write.IsLarge() ? Rebase(write) : absl::OkStatus();
}

absl::Status Writer::Rebase(Attempt& write) {
  std::vector<std::shared_ptr<const RuleChangesMap>> steps;
  Config next;
  {
    const MutexLock lock(mutex_);
    if (std::exchange(write.base_revision, revision_) == revision_) return absl::OkStatus();
    steps = std::exchange(write.meanwhile, {});
    next = config_;
  }
  RuleChangesMap meanwhile;
  for (const auto& step : steps) Append(meanwhile, *step);
  if (write.whole_tables) Append(write.whole_tables->since, meanwhile);
  return write.transaction->Rebase(next, meanwhile) ? absl::OkStatus() : Overtaken();
}

// The first to want the store commits all that have joined it by the time that it gets that.
absl::Status Writer::CommitWithOthers(Attempt& write) {
  std::optional<std::promise<void>> leading;
  std::shared_future<void> committed;
  {
    const MutexLock lock(mutex_);
    if (queue_.empty()) queue_committed_ = leading.emplace().get_future();
    queue_.push_back(&write);
    committed = queue_committed_;
  }
  if (leading) {
    StoreLock store(store_.Lock());
    std::vector<Attempt*> writes;
    {
      const MutexLock lock(mutex_);
      writes.swap(queue_);
    }
    Commit(writes, store);
    leading->set_value();
  }
  committed.get();
  return *write.result;
}

void Writer::Commit(absl::Span<Attempt* const> writes, StoreLock& store) {
  if (std::optional<Batch> batch = Store(writes, store)) Publish(*batch, store);
}

// Gives each write its result. Unset if there is nothing to publish.
std::optional<Writer::Batch> Writer::Store(absl::Span<Attempt* const> writes, StoreLock& store) {
  Batch batch = [&] {
    const MutexLock lock(mutex_);
    return Batch{config_, revision_};
  }();
  const Config before = batch.after;
  for (Attempt* write : writes) write->result = Admit(*write, batch, store);
  if (batch.writes.empty() && batch.requests.empty()) return std::nullopt;

  for (Attempt* write : batch.writes) {
    batch.writes.size() == 1 ? void(*batch.rules = write->transaction->TakeRules())
                             : Append(*batch.rules, write->transaction->Rules());
  }
  {
    const MutexLock lock(mutex_);
    history_.ForgetIdleOwners(batch.after, batch.owner_revisions);
  }
  StoreChange change = {before,         batch.after,           batch.rules,
                        batch.revision, batch.owner_revisions, batch.requests};
  change.sync = batch.sync;
  if (!batch.writes.empty()) change.draft.swap(batch.writes[0]->draft);
  const absl::Status status = (*store)->Commit(change, MonotonicNow());
  if (!batch.writes.empty()) change.draft.swap(batch.writes[0]->draft);
  if (status.ok()) return batch;
  // One that has failed may have done so for the sake of another that now is not stored.
  for (Attempt* write : writes) write->result = write->result->ok() ? status : Overtaken();
  return std::nullopt;
}

absl::Status Writer::Admit(Attempt& write, Batch& batch, StoreLock& store) {
  const WriteOptions& options = write.Options();
  const auto is_same = [&](const WriteHistory::Request& other) {
    return other.owner == options.owner && other.id == options.request_id;
  };
  {
    const MutexLock lock(mutex_);
    if (history_.Find(options.owner, options.request_id) != nullptr ||
        std::ranges::any_of(batch.requests, is_same))
      return Overtaken();
    RETURN_IF_ERROR(CheckRevision(options, batch.owner_revisions));
  }
  if (const bool is_staged = write.transaction.has_value();
      !is_staged || write.base_revision != batch.revision) {
    // It has taken its devices under the ids that come next.
    if (write.devices && write.transaction->Base().last_id != batch.after.last_id)
      return Overtaken();
    RETURN_IF_ERROR(Stage(write, batch.after));
    if (write.IsLarge() || write.changes_ports != write.devices.has_value()) return Overtaken();
    if (!is_staged) RETURN_IF_ERROR(Prepare(write, store));
  }

  const MutexLock lock(mutex_);
  FollowWritesInProgress(write);
  batch.sync |= !options.sync_later;
  if (write.outcome.counts.Any()) {
    batch.writes.push_back(&write);
    batch.after = write.transaction->Staged();
    ++batch.revision;
    for (const std::string& owner : write.owners) history_.Advance(owner, batch.owner_revisions);
  }
  write.outcome.revision = history_.Revision(options.owner, batch.owner_revisions);
  if (!options.request_id.empty())
    batch.requests.push_back({options.owner, options.request_id, write.outcome});
  return absl::OkStatus();
}

// The next turn at the store begins as soon as this one's pipeline is with the workers.
void Writer::Publish(Batch& batch, StoreLock& store) {
  std::promise<void> revalidated;
  std::list<InProgress>::iterator progress;
  const auto advance = [&] {
    const MutexLock lock(mutex_);
    config_ = batch.after;
    revision_ = batch.revision;
    history_.SetRevisions(batch.owner_revisions);
    for (WriteHistory::Request& request : batch.requests) history_.Remember(std::move(request));
    if (batch.writes.empty()) return;
    for (Attempt* other : attempts_) {
      if (!other->must_be_brief) other->meanwhile.push_back(batch.rules);
    }
    progress = in_progress_.insert(in_progress_.end(), {{}, revalidated.get_future()});
    for (Attempt* write : batch.writes) progress->owners.merge(write->owners);
  };
  if (batch.writes.empty()) return advance();

  {
    const Guarded<Dataplane>::Access dataplane = dataplane_.Lock();
    std::optional<WholeTables::Prepared>& whole_tables = batch.writes[0]->whole_tables;
    const auto on_published = [&] {
      if (batch.sync) dataplane->ConfirmedRevision() = batch.revision;
      if (!batch.sync) unsynced_.Ring();
      advance();  // Before any watcher hears of it.
      for (Attempt* write : batch.writes) {
        write->devices.reset();
        write->events->Log(*write->transaction, *dataplane, events_);
      }
      store.reset();
    };
    const auto on_revalidated = [&] {
      const MutexLock lock(mutex_);
      in_progress_.erase(progress);
      revalidated.set_value();
    };
    dataplane->Commit({batch.after, *batch.rules, whole_tables ? &*whole_tables : nullptr,
                       on_published, on_revalidated},
                      MonotonicNow());
  }
  timeouts_.Apply(*batch.rules);
}

absl::StatusOr<WriteResult> Writer::ResultOf(const Attempt& write) {
  WriteResult result = {write.outcome.revision, write.outcome.counts};
  if (write.outcome.ports.empty()) return result;
  const Config config = write.transaction ? write.transaction->Staged() : GetConfig();
  const Guarded<Dataplane>::Access dataplane = dataplane_.Lock();
  for (const std::string& name : write.outcome.ports) {
    const PortConfig* port = config.FindPort(name);
    if (port == nullptr) continue;
    PortView& view = result.ports.emplace_back(dataplane->ViewPort(*port));
    if (!write.Options().validate_only || !write.transaction) continue;
    ASSIGN_OR_RETURN(view.state.notices, dataplane->Forecast(*port));
    dataplane_.GetMutex().Yield();
  }
  return result;
}

// What it leaves does no harm, and the next daemon tries again.
void Writer::Purge(Draft::Id draft) {
  const absl::Status status = store_.Lock()->Purge(draft, store_.GetMutex());
  if (!status.ok())
    spdlog::warn("unused rules stay in the database: {}", std::string(status.message()));
}

absl::Status Writer::Sync() {
  unsynced_.Clear();
  const uint64_t revision = GetRevisions().of_switch;
  if (const absl::Status status = store_.Lock()->Sync(MonotonicNow(), store_.GetMutex());
      !status.ok()) {
    unsynced_.Ring();
    return status;
  }
  const Guarded<Dataplane>::Access dataplane = dataplane_.Lock();
  dataplane->ConfirmedRevision() = std::max(dataplane->ConfirmedRevision(), revision);
  return absl::OkStatus();
}

absl::Time Writer::BacklogSince() { return store_.Lock()->GetBacklog().Since(); }

void Writer::PurgeOldDrafts() {
  std::vector<Draft::Id> drafts;
  {
    const MutexLock lock(mutex_);
    drafts.swap(old_drafts_);
  }
  for (const Draft::Id draft : drafts) Purge(draft);
}

}  // namespace flowtier
