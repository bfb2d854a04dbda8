// Switch: the controller. It applies writes one at a time, answers questions, and runs a thread
// that promotes new flows, follows devices and expires what is idle. Thread-safe.
//
// One lock covers all of that. No worker ever takes it, so packets keep moving meanwhile.

#ifndef FLOWTIER_CONTROLLER_SWITCH_SWITCH_H_
#define FLOWTIER_CONTROLLER_SWITCH_SWITCH_H_

#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "controller/config/rule_timeouts.h"
#include "controller/store/store.h"
#include "controller/switch/dataplane.h"
#include "controller/switch/event_log.h"
#include "controller/switch/explain_query.h"
#include "controller/switch/packet_hub.h"
#include "datapath/base/mutex.h"

namespace flowtier {

class Switch {
 public:
  // The switch at one moment, with counts up to date.
  struct Snapshot {
    Config config;
    std::vector<PortView> ports;  // By bridge and number.
    uint64_t next_event;
    std::vector<ResourceView> resources;
  };

  // Returns once what is stored is in force.
  static absl::StatusOr<std::unique_ptr<Switch>> Start(const DataplaneOptions& options);
  // Leaves the kernel tiers forwarding.
  ~Switch();

  // Calls `stage` to fill a transaction, and returns once that is on disk and in force.
  absl::StatusOr<WriteResult> Write(const WriteOptions& options,
                                    absl::FunctionRef<absl::Status(Transaction&)> stage);

  // Returns how many entities it removed.
  absl::StatusOr<uint64_t> Teardown();

  absl::Status SendPacket(absl::Span<const uint8_t> frame, const Injection& how);

  // Calls `read` once no tier hides frames from the ring, and ends the capture when that returns.
  absl::Status Capture(const std::string& port, CaptureFilter filter,
                       absl::FunctionRef<absl::Status(CaptureRing&)> read);

  Config GetConfig();
  Snapshot GetSnapshot();
  // Any `ports` gets the ports at the same moment.
  StatusView GetStatus(std::vector<PortView>* ports = nullptr);
  absl::StatusOr<std::vector<FlowView>> GetFlows(const FlowQuery& query);
  std::vector<Connection> GetConnections(const ConnectionFilter& filter);
  std::vector<FdbEntryView> GetFdb(const std::string& bridge);

  // Both return how many they have removed, once no tier goes by those.
  absl::StatusOr<uint64_t> FlushConnections(const ConnectionFilter& filter);
  absl::StatusOr<uint64_t> FlushFdb(const std::string& bridge);

  absl::StatusOr<Explanation> Explain(ExplainQuery query);

  // Returns once the controller and every worker have answered.
  void CheckAlive();

  const std::string& StoreId() const { return store_id_; }
  EventLogs& Events() { return events_; }
  PacketHub& Packets() { return packets_; }

 private:
  // How each expired rule is to be logged.
  using Causes = absl::flat_hash_map<const Rule*, Event::Type>;

  Switch() = default;

  absl::StatusOr<WriteResult> Apply(const WriteOptions& options,
                                    absl::FunctionRef<absl::Status(Transaction&)> stage);
  absl::Status Recover(StateStore::Contents contents) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  StateStore::Change ChangeOf(const Config& base, const Transaction& transaction)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Commit(const StateStore::Change& change, bool force, const Causes& causes = {})
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  WriteResult ResultOf(const WriteOutcome& outcome, const Config& config) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void LogEntities(const Config& before, const Config& after, Event::Type type)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<PortView> ViewPorts() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void LogResources(const Config& before, const Config& after, Event::Type type);
  absl::StatusOr<uint64_t> Flush(absl::FunctionRef<size_t(Services&)> flush);
  void ExpireRules(absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StorePendingRules() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Run();

  Dataplane::Descriptors Fds() {
    const MutexLock lock(mutex_);
    return dataplane_->Fds();
  }

  // The one call to the dataplane that needs no lock. It may take long, so it must not hold it.
  absl::Status AwaitWithdrawals() const ABSL_LOCKS_EXCLUDED(mutex_) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return dataplane_->AwaitWithdrawals();
  }

  EventLogs events_;
  PacketHub packets_;
  absl::Time started_;
  std::string store_id_;

  Mutex mutex_;
  std::optional<StateStore> store_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<Dataplane> dataplane_ ABSL_PT_GUARDED_BY(mutex_);
  RuleTimeouts timeouts_ ABSL_GUARDED_BY(mutex_);
  WriteHistory history_ ABSL_GUARDED_BY(mutex_);
  uint64_t revision_ ABSL_GUARDED_BY(mutex_) = 0;
  bool cannot_expire_ ABSL_GUARDED_BY(mutex_) = false;
  bool cannot_learn_ ABSL_GUARDED_BY(mutex_) = false;

  Doorbell stop_;
  std::thread thread_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_SWITCH_H_
