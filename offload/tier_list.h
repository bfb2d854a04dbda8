// TierList: the tiers outside the daemon, and which of them would run a flow.

#ifndef FLOWTIER_OFFLOAD_TIER_LIST_H_
#define FLOWTIER_OFFLOAD_TIER_LIST_H_

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "offload/tier.h"

namespace flowtier {

// One for each tier but `user`.
struct TierSlot {
  TierKind kind;
  std::unique_ptr<Tier> tier;  // Null if it is missing or not allowed.
  std::string unavailable;     // Why.
};

class TierList {
 public:
  TierList() = default;
  // Fastest first.
  explicit TierList(std::vector<TierSlot> slots) : slots_(std::move(slots)) {}

  const std::vector<TierSlot>& Slots() const { return slots_; }

  // Null if there is none.
  Tier* Find(TierKind kind) const {
    return kind == TierKind::kUser ? nullptr : slots_[static_cast<size_t>(kind) - 1].tier.get();
  }

  void ForEach(absl::FunctionRef<void(Tier&)> visit) const {
    for (const TierSlot& slot : slots_) {
      if (slot.tier != nullptr) visit(*slot.tier);
    }
  }

  bool Any(absl::FunctionRef<bool(const Tier&)> wanted) const {
    return std::ranges::any_of(
        slots_, [&](const TierSlot& slot) { return slot.tier != nullptr && wanted(*slot.tier); });
  }

  // Whether a slow driver may hold the kernel's lock on devices, so that what can wait should.
  bool InDriver() const {
    return Any([](const Tier& tier) { return tier.Traits().hardware && tier.Busy(); });
  }

  // That of the fastest tier that has one.
  MaskRefiner RefinerFor(const PortState& port) const {
    MaskRefiner refiner = nullptr;
    ForEach([&](const Tier& tier) {
      if (refiner == nullptr) refiner = tier.RefinerFor(port);
    });
    return refiner;
  }

  // Whether the first tier that this port's packets meet is one without stages.
  bool IsFlowerFirst(const PortState& port) const {
    for (const TierSlot& slot : slots_) {
      if (slot.tier == nullptr) continue;
      if (slot.tier->Traits().has_stages) return false;
      if (slot.tier->RefinerFor(port) != nullptr) return true;
    }
    return false;
  }

  // Tier::Accepts, and what follows from the tier's traits.
  static absl::Status Accepts(const Tier& tier, const Flow& flow) {
    if (flow.verdict.IsStaged() && !tier.Traits().has_stages) {
      return absl::UnimplementedError(
          "flower has no stages; a connection gets a flow of its own there once it is heavy");
    }
    if (flow.only_for_hardware && !tier.Traits().has_stages && !tier.Traits().hardware) {
      return absl::UnimplementedError("BPF comes first, and runs the connection's stages");
    }
    return tier.Accepts(flow);
  }

  // The tiers that accept the flow: the one that it is pinned to, then from the fastest down. With
  // none, it belongs in `user`.
  absl::InlinedVector<Tier*, 4> Candidates(const Flow& flow) const {
    absl::InlinedVector<Tier*, 4> candidates;
    const std::optional<TierKind> pin = flow.Pin();
    if (pin == TierKind::kUser || flow.verdict.Uncacheable() != nullptr) return candidates;
    ForEach([&](Tier& tier) {
      if (!Accepts(tier, flow).ok()) return;
      candidates.insert(tier.Kind() == pin ? candidates.begin() : candidates.end(), &tier);
    });
    return candidates;
  }

 private:
  std::vector<TierSlot> slots_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_TIER_LIST_H_
