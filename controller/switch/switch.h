// Switch: the controller. It applies writes and answers questions, and has threads of its own:
// for new flows, devices that change, BFD, rounds, samples, storing learned rules, and late syncs.
// Thread-safe.
//
// They and the callers share the Dataplane under one lock, which nobody keeps for long. No worker
// ever takes it.

#ifndef FLOWTIER_CONTROLLER_SWITCH_SWITCH_H_
#define FLOWTIER_CONTROLLER_SWITCH_SWITCH_H_

#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "controller/config/rule_timeouts.h"
#include "controller/switch/dataplane.h"
#include "controller/switch/event_log.h"
#include "controller/switch/explain_query.h"
#include "controller/switch/packet_hub.h"
#include "controller/switch/sampler.h"
#include "controller/switch/writer.h"
#include "datapath/base/fair_mutex.h"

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

  // Calls `stage` to fill a transaction, perhaps again and on another thread, and returns once that
  // is on disk and in force.
  absl::StatusOr<WriteResult> Write(const WriteOptions& options,
                                    absl::FunctionRef<absl::Status(Transaction&)> stage);

  // See Writer::WriteTogether. Their options must have passed the check.
  std::vector<std::optional<absl::StatusOr<WriteResult>>> WriteTogether(
      absl::Span<const Writer::Request> requests, absl::FunctionRef<void()> stored);
  static absl::Status Check(const WriteOptions& options);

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
  // Their counts are up to date only if they are `counted`.
  std::vector<PortView> GetPorts(absl::FunctionRef<bool(const PortConfig&)> wanted, bool counted);
  absl::StatusOr<std::vector<FlowView>> GetFlows(const FlowQuery& query);
  std::vector<Connection> GetConnections(const ConnectionFilter& filter);
  std::vector<FdbEntryView> GetFdb(const std::string& bridge);
  std::vector<MembershipView> GetMemberships(const std::string& bridge) {
    return ListMemberships(state_->multicast, GetConfig(), bridge);
  }
  // Samples for as long as `wait` takes.
  absl::StatusOr<std::vector<Talker>> GetTalkers(const TalkersQuery& query,
                                                 absl::FunctionRef<void()> wait) {
    return sampler_->FindTalkers(query, wait);
  }
  // They may be a round old.
  std::map<ResourceKey, Counts> GetMirrorCounts();

  // Both return how many they have removed, once no tier goes by those.
  absl::StatusOr<uint64_t> FlushConnections(const ConnectionFilter& filter);
  absl::StatusOr<uint64_t> FlushFdb(const std::string& bridge);

  // Returns once every flow has left its tier.
  absl::Status PurgeFlows();

  // See Fragments::SetShortest.
  void SetShortestFragment(bool ipv6, uint32_t bytes) {
    state_->fragments.SetShortest(ipv6, bytes);
  }

  absl::StatusOr<Explanation> Explain(ExplainQuery query);

  // Returns once the controller and every worker have answered.
  void CheckAlive();

  const std::string& StoreId() const { return store_id_; }
  EventLogs& Events() { return events_; }
  PacketHub& Packets() { return packets_; }

 private:
  Switch() = default;

  absl::StatusOr<uint64_t> Flush(absl::FunctionRef<size_t(Services&)> flush);
  absl::Status FinishWriting();
  void ExpireRules(absl::Time now);
  void DeletePortsWithoutDevices();
  void StorePendingRules();

  // Each is a thread.
  void FollowFlows();
  void FollowDevices();
  void RunRounds();
  void RunBfd();
  void RunSampler() { sampler_->Run(stop_); }
  void Learn();
  void SyncStore();

  EventLogs events_;
  PacketHub packets_;
  absl::Time started_;
  std::string store_id_;
  RuleTimeouts timeouts_;
  Guarded<Dataplane> dataplane_;
  // The dataplane's, for the calls that need no lock.
  State* state_ = nullptr;
  const TierList* tiers_ = nullptr;
  std::optional<Writer> writer_;
  std::unique_ptr<Sampler> sampler_;

  bool cannot_expire_ = false;  // For the thread of the rounds.
  Mutex learning_;              // It keeps learned rules in order, and is taken before any other.
  bool cannot_learn_ ABSL_GUARDED_BY(learning_) = false;

  Doorbell stop_;
  std::vector<std::thread> threads_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_SWITCH_H_
