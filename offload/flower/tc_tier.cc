// The `tc` tier: flower filters in software.

#include <algorithm>

#include "datapath/base/status_macros.h"
#include "offload/flower/fit.h"
#include "offload/flower/flower_tier.h"
#include "offload/flower/passed_down.h"

namespace flowtier {
namespace {

class TcTier final : public FlowerTier {
 public:
  TcTier(const FlowerParts& parts, TcSocket socket) : FlowerTier(parts, std::move(socket), false) {}

  TierKind Kind() const override { return TierKind::kTc; }
  absl::Status Accepts(const Flow& flow) const override { return FitsTc(flow, parts_.ports); }

  std::optional<std::string> WhyPassedDown(const Packet& packet, const FlowKey& key,
                                           const Flow& flow) const override {
    return WhyKeptFromFlower(packet, key, flow, parts_.ports);
  }

  MaskRefiner RefinerFor(const PortState& /*port*/) const override { return RefineForTc; }

  Room RoomFor(PortId /*ingress*/) const override { return RoomIn(this, entries_.size()); }
  absl::Status HasRoom(const Flow& /*flow*/) const override { return absl::OkStatus(); }

  absl::StatusOr<std::unique_ptr<Entry>> Install(const FlowPtr& flow) override { return Add(flow); }

  void PortsChanged() override {
    for (const auto& [filter, entry] : entries_) {
      const Flow& flow = *entry->flow;
      if (entry->Noted().uncounted_bytes != UncountedBytes(flow) ||
          filter->list.ifindex != parts_.ports.at(flow.InPort()).ifindex) {
        entry->outcome = absl::AbortedError("its port has changed");
      }
    }
    AbortOutdatedTunnels();
    RecomputeLimits();
  }

  void Maintain(absl::Time /*now*/) override {
    if (std::exchange(limits_may_rise_, false)) RecomputeLimits();
  }

 private:
  struct Ingress {
    size_t flows = 0;
    size_t transport_flows = 0;
    uint32_t longest = UINT32_MAX;
  };

  // mirred does not check MTUs, so frames that any output might not take are kept from flower.
  void Limit(PortId id, uint32_t longest) {
    ingresses_.at(id).longest = longest;
    parts_.port_table.SetFlowerLimit(id, longest);
  }

  void CountByClass(const Flow& flow, int change) {
    if (ClassOf(flow) != FT_FLOWER_TRANSPORT) return;
    const size_t flows = ingresses_.at(flow.InPort()).transport_flows += change;
    parts_.port_table.SetFlag(flow.InPort(), FT_PORT_FLOWER_TRANSPORT, flows != 0);
  }

  void RecomputeLimits() {
    for (auto& [id, ingress] : ingresses_) ingress.longest = UINT32_MAX;
    for (const auto& [filter, entry] : entries_) {
      uint32_t& longest = ingresses_.at(entry->flow->InPort()).longest;
      longest = std::min(longest, LongestFrame(*entry->flow, parts_.ports));
    }
    for (const auto& [id, ingress] : ingresses_) Limit(id, ingress.longest);
  }

  // tc counts from the network header. Behind the XDP hook, it was the handover tag that the kernel
  // lifted out, and the frame's own is counted.
  uint32_t UncountedBytes(const Flow& flow) const override {
    const bool tag_beside =
        CountVlans(flow.key) > 0 && parts_.ports.at(flow.InPort()).HookInForce() == Hook::kTc;
    return kEthHeaderBytes + (tag_beside ? kVlanTagBytes : 0);
  }

  std::vector<FilterList> ListsOf(int ifindex) const override {
    std::vector<FilterList> lists;
    for (int type = 0; type < FT_FLOWER_CLASSES; ++type)
      lists.push_back({ifindex, kTcChain, PriorityOf(type)});
    return lists;
  }
  size_t ListFor(const Flow& flow) const override { return ClassOf(flow); }

  void OnEnrolled(FilterEntry& entry) override {
    const PortId id = entry.flow->InPort();
    Ingress& ingress = ingresses_[id];
    ++ingress.flows;
    CountByClass(*entry.flow, 1);
    Limit(id, std::min(ingress.longest, LongestFrame(*entry.flow, parts_.ports)));
  }

  void OnAdded(FilterEntry& entry, bool /*has_counters*/) override {
    entry.outcome = absl::OkStatus();
  }

  void OnRefused(FilterEntry& entry, const TcResult& refusal, absl::Time /*now*/) override {
    entry.outcome = Setback(refusal);
  }

  void OnWithdrawn(const FilterEntry& entry) override {
    const PortId id = entry.flow->InPort();
    limits_may_rise_ = true;
    CountByClass(*entry.flow, -1);
    if (--ingresses_.at(id).flows > 0) return;
    Limit(id, 0);
    ingresses_.erase(id);
  }

  absl::flat_hash_map<PortId, Ingress> ingresses_;
  bool limits_may_rise_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Tier>> MakeTcTier(const FlowerParts& parts) {
  ASSIGN_OR_RETURN(TcSocket socket, TcSocket::Open());
  return std::make_unique<TcTier>(parts, std::move(socket));
}

}  // namespace flowtier
