// FakeTier: a tier that holds its flows in memory, for testing the controller without a kernel.

#ifndef FLOWTIER_CONTROLLER_FLOWS_FAKE_TIER_H_
#define FLOWTIER_CONTROLLER_FLOWS_FAKE_TIER_H_

#include <memory>
#include <optional>
#include <vector>

#include "offload/tier.h"

namespace flowtier {

class FakeTier final : public Tier {
 public:
  struct Resident {
    FlowPtr flow;
    std::optional<absl::Status> outcome;
    Counts unread;
    bool withdrawn = false;
    bool invalidated = false;
    bool settled = false;
  };

  // It has the traits of `kind`.
  explicit FakeTier(TierKind kind) : kind_(kind) {}

  TierKind Kind() const override { return kind_; }
  absl::Status Accepts(const Flow& /*flow*/) const override { return refusal; }
  Room RoomFor(PortId /*ingress*/) const override {
    return {.place = this, .capacity = capacity, .used = Held().size()};
  }
  absl::Status HasRoom(const Flow& /*flow*/) const override {
    return Held().size() < capacity ? absl::OkStatus() : absl::ResourceExhaustedError("it is full");
  }

  absl::StatusOr<std::unique_ptr<Entry>> Install(const FlowPtr& flow) override {
    if (const absl::Status room = HasRoom(*flow); !room.ok()) return room;
    Resident& resident = *residents.emplace_back(std::make_unique<Resident>(Resident{flow}));
    if (!slow) resident.outcome = absl::OkStatus();
    return std::make_unique<FakeEntry>(resident, journal_.Write(*flow, kind_, [](FlowRecord&) {}));
  }

  // Those that have not been withdrawn.
  std::vector<Resident*> Held() const {
    std::vector<Resident*> held;
    for (const auto& resident : residents) {
      if (!resident->withdrawn) held.push_back(resident.get());
    }
    return held;
  }

  size_t capacity = 100;
  absl::Status refusal;
  bool slow = false;  // Its entries are pending until the test gives them an outcome.
  std::vector<std::unique_ptr<Resident>> residents;  // All that it has ever had.

 private:
  class FakeEntry final : public Entry {
   public:
    FakeEntry(Resident& resident, FlowNote note) : resident_(resident), note_(std::move(note)) {}

    std::optional<absl::Status> Outcome() const override { return resident_.outcome; }
    Counts Harvest() override { return std::exchange(resident_.unread, {}); }
    void Withdraw() override { resident_.withdrawn = true; }
    void Invalidate() override { resident_.invalidated = true; }
    bool Settled() const override { return resident_.settled; }

   private:
    FlowNote& Note() override { return note_; }

    Resident& resident_;
    FlowNote note_;
  };

  const TierKind kind_;
  FlowJournal journal_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FLOWS_FAKE_TIER_H_
