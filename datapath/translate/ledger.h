// Ledger: where the packets that flows carry are finally counted, against the flows' rules, ports
// and drop reasons. Thread-safe.

#ifndef FLOWTIER_DATAPATH_TRANSLATE_LEDGER_H_
#define FLOWTIER_DATAPATH_TRANSLATE_LEDGER_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "datapath/model/drop_reason.h"
#include "datapath/translate/flow.h"

namespace flowtier {

struct PortCounts {
  Counts received;
  uint64_t sent_packets = 0;
};

class Ledger {
 public:
  void Credit(PortId in_port, const Verdict& verdict, Counts counts) {
    Received(in_port, counts);
    for (const RulePtr& rule : verdict.rules) Credit(rule, counts);
    for (const Step& step : verdict.steps) {
      if (step.SendsEveryPacket()) Sent(step.port, counts.packets);
    }
    if (verdict.steps.empty()) Drop(verdict.drop_reason, counts.packets);
    if (!verdict.dependencies) return;
    for (const auto& [from, to] : verdict.dependencies->patches) {
      Sent(from, counts.packets);
      Received(to, counts);
    }
    for (const auto& bucket : verdict.dependencies->buckets) bucket->Add(counts);
    for (const DropReason reason : verdict.dependencies->lost_copies) Drop(reason, counts.packets);
  }

  void Credit(const RulePtr& rule, Counts counts) {
    rule->counts.Add(counts);
    if (rule->counted.exchange(true)) return;
    const std::lock_guard lock(mutex_);
    counted_.push_back(rule);
  }
  void Received(PortId port, Counts counts) { ports_[Raw(port)].received.Add(counts); }
  void Sent(PortId port, uint64_t packets) { ports_[Raw(port)].sent += packets; }
  void Drop(DropReason reason, uint64_t packets = 1) {
    drops_[static_cast<size_t>(reason)] += packets;
  }

  // Packets whose fate a tier has decided.
  void Decided(TierKind tier, uint64_t packets) { decided_[static_cast<size_t>(tier)] += packets; }
  uint64_t Decided(TierKind tier) const { return decided_[static_cast<size_t>(tier)]; }

  // The rules whose counts have risen since the last call.
  std::vector<RulePtr> TakeCounted() {
    const std::lock_guard lock(mutex_);
    for (const RulePtr& rule : counted_) rule->counted = false;
    return std::exchange(counted_, {});
  }

  // For an id that no packet is using.
  void SetPort(PortId id, PortCounts counts) {
    ports_[Raw(id)].received.Add(counts.received - ports_[Raw(id)].received.Read());
    ports_[Raw(id)].sent = counts.sent_packets;
  }
  PortCounts Port(PortId id) const {
    return {ports_[Raw(id)].received.Read(), ports_[Raw(id)].sent};
  }

  DropCounts Drops() const {
    DropCounts drops;
    for (size_t i = 0; i < kDropReasons; ++i) drops[static_cast<DropReason>(i)] = drops_[i];
    return drops;
  }

 private:
  struct SharedPortCounts {
    SharedCounts received;
    std::atomic<uint64_t> sent;
  };

  std::array<SharedPortCounts, FT_MAX_PORTS> ports_;
  std::array<std::atomic<uint64_t>, kDropReasons> drops_;
  std::array<std::atomic<uint64_t>, kAllTiers.size() + 1> decided_;
  std::mutex mutex_;
  std::vector<RulePtr> counted_;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_LEDGER_H_
