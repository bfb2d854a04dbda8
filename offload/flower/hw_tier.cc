// The `hw` tier: flower filters in a NIC. Drivers do not say what they can do or how much they can
// hold, so it learns both from their refusals.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "datapath/base/status_macros.h"
#include "offload/flower/fit.h"
#include "offload/flower/flower_tier.h"
#include "offload/flower/nic_table.h"
#include "offload/flower/outer_flows.h"

namespace flowtier {
namespace {

constexpr size_t kMostRefusals = 4096;

// Only software can tell whether a flow without counters is still in use.
constexpr absl::Duration kTrustUncountedFor = absl::Seconds(60);

template <typename... Parts>
void AppendBytes(std::string& to, const Parts&... parts) {
  (to.append(reinterpret_cast<const char*>(&parts), sizeof(parts)), ...);
}

// What decides whether a flow fits an entry of a NIC's table: the bits that it matches and changes.
std::string SizeOf(const Flow& flow) {
  std::string shape;
  AppendBytes(shape, *flow.mask, flow.key.eth_type, CountVlans(flow.key), flow.key.vlan_8021ad,
              flow.key.ip_proto & flow.mask->ip_proto);
  for (const Step& step : flow.verdict.steps) {
    AppendBytes(shape, step.edit != nullptr, step.encap ? step.encap->remote.Bytes().size() : 0);
    if (step.edit)
      AppendBytes(shape, step.edit->mask, step.edit->vlan_pops, step.edit->vlan_pushes.size());
  }
  return shape;
}

// All about a flow that a driver is likely to care for, which is everything but its addresses.
std::string ShapeOf(const Flow& flow) {
  std::string shape = SizeOf(flow);
  AppendBytes(shape, flow.key.in_port, flow.key.ip_tos & flow.mask->ip_tos & kEcnBits);
  for (const Step& step : flow.verdict.steps)
    AppendBytes(shape, step.port, step.encap ? step.encap->underlay : PortId{});
  return shape;
}

// ice refuses with EINVAL, but so does the kernel itself while the qdisc is missing.
bool IsDriversVerdict(const TcResult& refusal) {
  return refusal.error == EOPNOTSUPP ||
         (refusal.error == EINVAL &&
          !absl::StrContains(absl::AsciiStrToLower(refusal.words), "qdisc"));
}

bool HasIdleTimeout(const Verdict& verdict) {
  return std::ranges::any_of(verdict.rules,
                             [](const RulePtr& rule) { return rule->spec.idle_timeout != 0; });
}

absl::Status NoCountersForTimeout() {
  return absl::UnimplementedError(
      "the NIC keeps no counters, and a rule's idle_timeout needs them");
}

class HwTier final : public FlowerTier {
 public:
  HwTier(const FlowerParts& parts, TcSocket socket) : FlowerTier(parts, std::move(socket), true) {}

  TierKind Kind() const override { return TierKind::kHw; }

  std::string Unavailable() const override {
    const PortState* nearest = nullptr;
    for (const auto& [id, port] : parts_.ports) {
      if (port.nic.unusable.empty()) return "";
      if (port.nic.could_offload) nearest = &port;
    }
    return nearest == nullptr ? "no port's device offers hw-tc-offload"
                              : absl::StrCat("port ", nearest->name, ": ", nearest->nic.unusable);
  }

  absl::Status Accepts(const Flow& flow) const override {
    RETURN_IF_ERROR(FitsHw(flow, parts_.ports));
    if (Decapsulates(flow)) RETURN_IF_ERROR(outer_flows_.Find(flow).status());
    if (!nics_[NicOf(flow.InPort())].has_counters && NeedsCounters(flow))
      return NoCountersForTimeout();
    const auto refusal = refusals_.empty() ? refusals_.end() : refusals_.find(ShapeOf(flow));
    return refusal == refusals_.end() ? absl::OkStatus() : refusal->second;
  }

  MaskRefiner RefinerFor(const PortState& port) const override {
    return port.nic.unusable.empty() ? RefineForHw : nullptr;
  }

  Room RoomFor(PortId ingress) const override {
    const auto port = parts_.ports.find(ingress);
    if (port == parts_.ports.end() || !port->second.nic.unusable.empty()) return {};
    const Nic& nic = nics_[NicOf(ingress)];
    Room room = RoomIn(&nic, nic.table.Flows());
    room.capacity = nic.table.Capacity().value_or(room.capacity);
    return room;
  }

  absl::Status HasRoom(const Flow& flow) const override {
    return nics_[NicOf(flow.InPort())].table.HasRoom();
  }

  absl::StatusOr<std::unique_ptr<Entry>> Install(const FlowPtr& flow) override {
    RETURN_IF_ERROR(HasRoom(*flow));
    RETURN_IF_ERROR(nics_[NicOf(flow->InPort())].table.WorthOffering(TableShapeOf(*flow)));
    return Add(flow);
  }

  std::vector<PortId> SetPipeline(const Pipeline& pipeline) override {
    std::vector<PortId> changed = outer_flows_.SetPipeline(pipeline);
    if (changed.empty()) return changed;
    const absl::flat_hash_set<PortId> ports(changed.begin(), changed.end());
    for (const auto& [filter, entry] : entries_) {
      if (!ports.contains(entry->flow->InPort())) continue;
      if (outer_flows_.Find(*entry->flow).value_or(nullptr) != entry->outer)
        entry->outcome = absl::AbortedError("its underlay's rules have changed");
    }
    return changed;
  }

  void PortsChanged() override {
    refusals_.clear();
    AbortOutdatedTunnels();
    // It may be another device by now.
    absl::erase_if(nics_, [](const auto& nic) { return nic.second.table.Flows() == 0; });
  }

  void Maintain(absl::Time now) override {
    for (auto& [name, nic] : nics_) nic.table.Age(now);
    for (const auto& [filter, entry] : entries_) {
      if (entry->HasCounters() || now - entry->since < kTrustUncountedFor) continue;
      entry->outcome = absl::AbortedError(
          "the NIC keeps no counters, so software is checking that the flow is in use");
    }
  }

 private:
  // An embedded switch, or a device that has none.
  struct Nic {
    NicTable table;
    bool has_counters = true;
  };

  struct Offer {
    Nic* nic;
    size_t ahead;  // The flows that were in the NIC, or on their way there, before this one.
  };

  bool Decapsulates(const Flow& flow) const {
    return parts_.ports.at(flow.InPort()).tunnel.has_value();
  }

  bool NeedsCounters(const Flow& flow) const {
    if (HasIdleTimeout(flow.verdict)) return true;
    const auto outer = Decapsulates(flow) ? outer_flows_.Find(flow).value_or(nullptr) : nullptr;
    return outer != nullptr && HasIdleTimeout(outer->verdict);
  }

  // Any refusal of a filter on a tunnel device looks like a lack of room, so there only the very
  // same shape shows that the driver has no other objection.
  std::string TableShapeOf(const Flow& flow) const {
    return Decapsulates(flow) ? ShapeOf(flow) : SizeOf(flow);
  }

  const std::string& NicOf(PortId ingress) const {
    const PortState& port = parts_.ports.at(ingress);
    return port.nic.switch_id.empty() ? port.name : port.nic.switch_id;
  }

  std::vector<FilterList> ListsOf(int ifindex) const override {
    return {{ifindex, 0, kHwPriority}};
  }

  void OnEnrolled(FilterEntry& entry) override {
    Nic& nic = nics_[NicOf(entry.flow->InPort())];
    offers_[&entry] = {&nic, nic.table.Flows()};
    nic.table.Offered();
    if (Decapsulates(*entry.flow)) entry.outer = outer_flows_.Find(*entry.flow).value_or(nullptr);
  }

  void OnAdded(FilterEntry& entry, bool has_counters) override {
    Nic& nic = *offers_.at(&entry).nic;
    nic.table.Added(TableShapeOf(*entry.flow));
    nic.has_counters = entry.Noted().has_counters = has_counters;
    entry.outcome =
        !has_counters && NeedsCounters(*entry.flow) ? NoCountersForTimeout() : absl::OkStatus();
  }

  void OnRefused(FilterEntry& entry, const TcResult& refusal, absl::Time now) override {
    const std::string words = refusal.words.empty() ? strerror(refusal.error) : refusal.words;
    if (refusal.error == ENOSPC || refusal.error == kNotInHardware) {
      const auto [nic, ahead] = offers_.at(&entry);
      entry.outcome = nic->table.FoundNoRoom(TableShapeOf(*entry.flow), ahead, words, now);
    } else if (IsDriversVerdict(refusal)) {
      entry.outcome = absl::UnimplementedError(absl::StrCat("the driver refuses it: ", words));
    } else {
      entry.outcome = Setback(refusal);
    }
    if (!absl::IsUnimplemented(*entry.outcome)) return;
    if (refusals_.size() == kMostRefusals) refusals_.clear();
    refusals_[ShapeOf(*entry.flow)] = *entry.outcome;
  }

  void OnWithdrawn(const FilterEntry& entry) override {
    offers_.extract(&entry).mapped().nic->table.Withdrawn(entry.added);
  }

  mutable absl::node_hash_map<std::string, Nic> nics_;  // Each is noted when first asked about.
  mutable OuterFlows outer_flows_{parts_.ports};
  absl::flat_hash_map<const FilterEntry*, Offer> offers_;
  absl::flat_hash_map<std::string, absl::Status> refusals_;  // By shape.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Tier>> MakeHwTier(const FlowerParts& parts) {
  ASSIGN_OR_RETURN(TcSocket socket, TcSocket::Open());
  return std::make_unique<HwTier>(parts, std::move(socket));
}

}  // namespace flowtier
