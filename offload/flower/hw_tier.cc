// The `hw` tier: flower filters in a NIC. Drivers do not say what they can do or how much they can
// hold, so it learns both from their refusals.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "datapath/status_macros.h"
#include "offload/flower/fit.h"
#include "offload/flower/flower_tier.h"

namespace flowtier {
namespace {

constexpr size_t kMostRefusals = 4096;

// Others may have freed some of a NIC's table.
constexpr absl::Duration kTrustCapacityFor = absl::Seconds(30);
// Only software can tell whether a flow without counters is still in use.
constexpr absl::Duration kTrustUncountedFor = absl::Seconds(60);

// All about a flow that a driver is likely to care for, which is everything but its addresses.
std::string ShapeOf(const Flow& flow) {
  std::string shape;
  const auto add = [&](const auto&... parts) {
    (shape.append(reinterpret_cast<const char*>(&parts), sizeof(parts)), ...);
  };
  add(*flow.mask, flow.key.in_port, flow.key.eth_type, CountVlans(flow.key), flow.key.vlan_8021ad,
      flow.key.ip_proto & flow.mask->ip_proto);
  for (const Step& step : flow.verdict.steps) {
    add(step.port, step.edit != nullptr);
    if (step.edit) add(step.edit->mask, step.edit->vlan_pops, step.edit->vlan_pushes.size());
  }
  return shape;
}

// ice refuses with EINVAL, but so does the kernel itself while the qdisc is missing.
bool IsDriversVerdict(const TcResult& refusal) {
  return refusal.error == EOPNOTSUPP ||
         (refusal.error == EINVAL &&
          !absl::StrContains(absl::AsciiStrToLower(refusal.words), "qdisc"));
}

bool NeedsCounters(const Flow& flow) {
  return std::ranges::any_of(flow.verdict.rules,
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
    if (!nics_[NicOf(flow.InPort())].has_counters && NeedsCounters(flow))
      return NoCountersForTimeout();
    const auto refusal = refusals_.empty() ? refusals_.end() : refusals_.find(ShapeOf(flow));
    return refusal == refusals_.end() ? absl::OkStatus() : refusal->second;
  }

  Room RoomFor(PortId ingress) const override {
    if (!parts_.ports.at(ingress).nic.unusable.empty()) return {};
    const Nic& nic = nics_[NicOf(ingress)];
    Room room = RoomIn(&nic, nic.flows);
    room.capacity = nic.capacity.value_or(room.capacity);
    return room;
  }

  absl::Status HasRoom(const Flow& flow) const override {
    const Nic& nic = nics_[NicOf(flow.InPort())];
    return nic.HasRoom() ? absl::OkStatus() : nic.full;
  }

  absl::StatusOr<std::unique_ptr<Entry>> Install(const FlowPtr& flow) override {
    RETURN_IF_ERROR(HasRoom(*flow));
    return Add(flow);
  }

  void PortsChanged() override {
    refusals_.clear();
    AbortOutdatedTunnels();
    // It may be another device by now.
    absl::erase_if(nics_, [](const auto& nic) { return nic.second.flows == 0; });
  }

  void Maintain(absl::Time now) override {
    for (auto& [name, nic] : nics_) {
      if (!nic.capacity || nic.probing || now - nic.found_full < kTrustCapacityFor) continue;
      nic.probing = true;
      ++*nic.capacity;
    }
    for (const auto& [filter, entry] : entries_) {
      if (entry->HasCounters() || now - entry->since < kTrustUncountedFor) continue;
      entry->outcome = absl::AbortedError(
          "the NIC keeps no counters, so software is checking that the flow is in use");
    }
  }

 private:
  // An embedded switch, or a device that has none.
  struct Nic {
    size_t flows = 0;  // With those that are waiting.
    size_t added = 0;
    std::optional<size_t> capacity;
    bool probing = false;  // The capacity is one more than it was found to be.
    absl::Time found_full;
    absl::Status full;
    bool has_counters = true;

    bool HasRoom() const { return !capacity || flows < *capacity; }
  };

  const std::string& NicOf(PortId ingress) const {
    const PortState& port = parts_.ports.at(ingress);
    return port.nic.switch_id.empty() ? port.name : port.nic.switch_id;
  }

  std::vector<FilterList> ListsOf(int ifindex) const override {
    return {{ifindex, 0, kHwPriority}};
  }

  void OnEnrolled(const FilterEntry& entry) override {
    Nic& nic = nics_[NicOf(entry.flow->InPort())];
    ++nic.flows;
    nic_of_[&entry] = &nic;
  }

  void OnAdded(FilterEntry& entry, bool has_counters) override {
    Nic& nic = *nic_of_.at(&entry);
    if (++nic.added == nic.capacity && std::exchange(nic.probing, false)) nic.capacity.reset();
    nic.has_counters = entry.Noted().has_counters = has_counters;
    entry.outcome =
        !has_counters && NeedsCounters(*entry.flow) ? NoCountersForTimeout() : absl::OkStatus();
  }

  void OnRefused(FilterEntry& entry, const TcResult& refusal, absl::Time now) override {
    const std::string words = refusal.words.empty() ? strerror(refusal.error) : refusal.words;
    if (refusal.error == ENOSPC) {
      Nic& nic = *nic_of_.at(&entry);
      nic.capacity = nic.added;
      nic.probing = false;
      nic.found_full = now;
      entry.outcome = nic.full = absl::ResourceExhaustedError(
          absl::StrCat("the NIC's table is full, with ", nic.added, " flows (", words, ")"));
    } else if (IsDriversVerdict(refusal)) {
      if (refusals_.size() == kMostRefusals) refusals_.clear();
      entry.outcome = refusals_[ShapeOf(*entry.flow)] =
          absl::UnimplementedError(absl::StrCat("the driver refuses it: ", words));
    } else {
      entry.outcome = Setback(refusal);
    }
  }

  void OnWithdrawn(const FilterEntry& entry) override {
    Nic& nic = *nic_of_.extract(&entry).mapped();
    --nic.flows;
    nic.added -= entry.added;
  }

  mutable absl::node_hash_map<std::string, Nic> nics_;  // Each is noted when first asked about.
  absl::flat_hash_map<const FilterEntry*, Nic*> nic_of_;
  absl::flat_hash_map<std::string, absl::Status> refusals_;  // By shape.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Tier>> MakeHwTier(const FlowerParts& parts) {
  ASSIGN_OR_RETURN(TcSocket socket, TcSocket::Open());
  return std::make_unique<HwTier>(parts, std::move(socket));
}

}  // namespace flowtier
