// Counters: the switch's live totals for rules, ports, tiers and drop reasons. Workers and tiers
// add to them, and controller/stats keeps them from one daemon to the next. Thread-safe.

#ifndef FLOWTIER_DATAPATH_TRANSLATE_COUNTERS_H_
#define FLOWTIER_DATAPATH_TRANSLATE_COUNTERS_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <utility>
#include <vector>

#include "datapath/base/mutex.h"
#include "datapath/conntrack/connection_table.h"
#include "datapath/model/drop_reason.h"
#include "datapath/translate/flow.h"

namespace flowtier {

struct PortCounts {
  Counts received;
  Counts sent;
  uint64_t refused = 0;  // It was down, or they were too long for it.
};

// Adds a flow's packets to each total that they count for. `totals` has the methods of Counters.
template <typename Totals>
void CreditFlow(Totals& totals, PortId in_port, const Verdict& verdict, Counts counts) {
  if (verdict.OwnStage() == nullptr) totals.Received(in_port, counts);
  for (const RulePtr& rule : verdict.rules) totals.Credit(rule, counts);
  for (Counts sent = counts; const Step& step : verdict.steps) {
    if (step.edit)
      sent.bytes +=
          sent.packets * kVlanTagBytes * (step.edit->vlan_pushes.size() - step.edit->vlan_pops);
    if (step.SendsEveryPacket()) totals.Sent(step.port, sent);
  }
  if (verdict.steps.empty()) totals.Drop(verdict.drop_reason, counts.packets);
  if (!verdict.dependencies) return;
  for (const auto& [from, to] : verdict.dependencies->patches) {
    totals.Sent(from, counts);
    totals.Received(to, counts);
  }
  for (const DropReason reason : verdict.dependencies->lost_copies)
    totals.Drop(reason, counts.packets);
}

class Counters {
 public:
  void Credit(PortId in_port, const Verdict& verdict, Counts counts) {
    CreditTracked(in_port, verdict, counts);
    for (const Dependency& dependency : verdict.dependencies.OrDefault().state) {
      if (dependency.kind == Dependency::Kind::kConnection)
        ConnectionTable::Credit(dependency, counts);
    }
  }

  // For packets that the tracker has seen, and so has counted for their connections.
  void CreditTracked(PortId in_port, const Verdict& verdict, Counts counts) {
    CreditFlow(*this, in_port, verdict, counts);
    for (const auto& bucket : verdict.dependencies.OrDefault().buckets) bucket->Add(counts);
  }

  void Credit(const RulePtr& rule, Counts counts) {
    rule->counts.Add(counts);
    if (rule->counted.exchange(true)) return;
    const MutexLock lock(mutex_);
    counted_.push_back(rule);
  }
  void Received(PortId port, Counts counts) { ports_[Raw(port)].received.Add(counts); }
  void Sent(PortId port, Counts counts) { ports_[Raw(port)].sent.Add(counts); }
  void Refused(PortId port, uint64_t packets) { ports_[Raw(port)].refused += packets; }
  void Drop(DropReason reason, uint64_t packets = 1) {
    drops_[static_cast<size_t>(reason)] += packets;
  }

  // Packets whose fate a tier has decided.
  void Decided(TierKind tier, uint64_t packets) { decided_[static_cast<size_t>(tier)] += packets; }
  uint64_t Decided(TierKind tier) const { return decided_[static_cast<size_t>(tier)]; }

  // Misses that went to the host's stack while no daemon ran.
  void MissedToHost(uint64_t packets) { misses_to_host_ += packets; }
  uint64_t MissesToHost() const { return misses_to_host_; }

  // The rules whose counts have risen since the last call.
  std::vector<RulePtr> TakeCounted() {
    const MutexLock lock(mutex_);
    for (const RulePtr& rule : counted_) rule->counted = false;
    return std::exchange(counted_, {});
  }

  // For an id that no packet is using.
  void SetPort(PortId id, PortCounts counts) {
    SharedPortCounts& port = ports_[Raw(id)];
    port.received.Add(counts.received - port.received.Read());
    port.sent.Add(counts.sent - port.sent.Read());
    port.refused = counts.refused;
  }
  PortCounts Port(PortId id) const {
    const SharedPortCounts& port = ports_[Raw(id)];
    return {port.received.Read(), port.sent.Read(), port.refused};
  }

  DropCounts Drops() const {
    DropCounts drops;
    for (size_t i = 0; i < kDropReasons; ++i) drops[static_cast<DropReason>(i)] = drops_[i];
    return drops;
  }

 private:
  struct SharedPortCounts {
    SharedCounts received;
    SharedCounts sent;
    std::atomic<uint64_t> refused;
  };

  std::array<SharedPortCounts, FT_MAX_PORTS> ports_;
  std::array<std::atomic<uint64_t>, kDropReasons> drops_;
  std::array<std::atomic<uint64_t>, kAllTiers.size() + 1> decided_;
  std::atomic<uint64_t> misses_to_host_;
  Mutex mutex_;
  std::vector<RulePtr> counted_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_COUNTERS_H_
