// FlowerTier: what the `tc` and `hw` tiers have in common. Each flow is one flower filter, which an
// Installer adds in the background.

#ifndef FLOWTIER_OFFLOAD_FLOWER_FLOWER_TIER_H_
#define FLOWTIER_OFFLOAD_FLOWER_FLOWER_TIER_H_

#include <memory>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "datapath/translate/counters.h"
#include "offload/bpf/port_table.h"
#include "offload/flower/installer.h"
#include "offload/flower/outer_flows.h"
#include "offload/tier.h"

namespace flowtier {

// The references must outlive the tier.
struct FlowerParts {
  const PortStates& ports;
  const BpfPortTable& port_table;
  FlowJournal& journal;
  Counters& counters;
  const Doorbell& news;  // Rung when the tier needs a Poll.
  uint64_t owner;        // See Installer.
};

absl::StatusOr<std::unique_ptr<Tier>> MakeTcTier(const FlowerParts& parts);
absl::StatusOr<std::unique_ptr<Tier>> MakeHwTier(const FlowerParts& parts);

class FlowerTier : public Tier {
 public:
  void Inherit(absl::Span<RecoveredEntry* const> recovered, absl::Time now) final;
  bool Busy() const final { return installer_.Busy() || installer_.Backlog() > 0; }
  void Poll(absl::Time now) final;
  void ReadCounters(bool wait) final { installer_.Read(wait); }
  absl::Status AwaitWithdrawals() final { return installer_.AwaitRemovals(); }
  void AwaitSettling() final { installer_.AwaitSettling(); }

 protected:
  class FilterEntry final : public Entry {
   public:
    FilterEntry(FlowerTier& tier, FlowPtr flow, FilterPtr filter)
        : flow(std::move(flow)), tier_(tier), filter_(std::move(filter)) {}

    std::optional<absl::Status> Outcome() const override { return outcome; }
    bool HasCounters() const override { return Noted().has_counters; }
    Counts Harvest() override;
    void Withdraw() override;
    void Invalidate() override { tier_.installer_.InsistOnRemovals(); }
    bool Settled() const override { return filter_->settled; }

    FlowRecord::InFilter& Noted() const { return filter_->note->filter; }

    const FlowPtr flow;  // Null for one that was inherited only to be withdrawn.
    std::shared_ptr<const OuterFlow> outer;  // If a NIC decapsulates its packets.
    std::optional<absl::Status> outcome;
    bool added = false;  // Whatever has happened since.
    absl::Time since;

   private:
    FlowNote& Note() override { return filter_->note; }

    FlowerTier& tier_;
    const FilterPtr filter_;
  };

  FlowerTier(const FlowerParts& parts, TcSocket socket, bool hardware);

  // For a refusal that is no verdict on the flow or the room, such as ENOMEM.
  static absl::Status Setback(const TcResult& refusal) {
    return absl::UnavailableError(refusal.AsStatus("add its filter").message());
  }

  // With no limit on its capacity.
  Room RoomIn(const void* place, size_t used) const {
    return {.place = place,
            .capacity = Room::kUnlimited,
            .used = used,
            .backlog = installer_.Backlog(),
            .insertion_seconds = installer_.InsertionSeconds()};
  }

  std::unique_ptr<FilterEntry> Add(const FlowPtr& flow);

  // Ends the filters that were made for a tunnel port as it no longer is.
  void AbortOutdatedTunnels();

  // Where a port's filters go, and which of those lists takes a flow.
  virtual std::vector<FilterList> ListsOf(int ifindex) const = 0;
  virtual size_t ListFor(const Flow& /*flow*/) const { return 0; }
  virtual uint32_t UncountedBytes(const Flow& /*flow*/) const { return 0; }

  // For a new or an inherited entry, before it gets a packet from this daemon's programs.
  virtual void OnEnrolled(FilterEntry& entry) = 0;

  // Each sets the entry's outcome.
  virtual void OnAdded(FilterEntry& entry, bool has_counters) = 0;
  virtual void OnRefused(FilterEntry& entry, const TcResult& refusal, absl::Time now) = 0;
  virtual void OnWithdrawn(const FilterEntry& entry) = 0;

  const FlowerParts parts_;
  Installer installer_;
  absl::flat_hash_map<const Filter*, FilterEntry*> entries_;  // Those not withdrawn.

 private:
  FilterList ListOf(const Flow& flow) const {
    return ListsOf(parts_.ports.at(flow.InPort()).ifindex)[ListFor(flow)];
  }
  bool StillRuns(const Filter& filter, const Flow& flow) const;

  uint32_t next_handle_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_FLOWER_FLOWER_TIER_H_
