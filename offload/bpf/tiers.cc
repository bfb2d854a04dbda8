#include "offload/bpf/tiers.h"

#include "datapath/base/status_macros.h"
#include "offload/bpf/passed_down.h"
#include "offload/bpf/steps.h"

namespace flowtier {
namespace {

template <typename... Parts>
absl::Status Refuse(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

class BpfTier : public Tier {
 public:
  BpfTier(BpfTierParts parts, uint8_t hooks) : parts_(parts), hooks_(hooks) {}

  std::optional<std::string> WhyPassedDown(const Packet& packet, const FlowKey& key,
                                           const Flow& flow) const final {
    return WhyProgramsPassDown(packet, key, flow);
  }

  Room RoomFor(PortId /*ingress*/) const final { return parts_.table.GetRoom(); }
  absl::Status HasRoom(const Flow& flow) const final { return parts_.table.HasRoom(flow); }

  absl::StatusOr<std::unique_ptr<Entry>> Install(const FlowPtr& flow) final {
    return parts_.table.Insert(*flow, Kind(), hooks_);
  }

  void Maintain(absl::Time /*now*/) final { parts_.table.Reorder(); }

 protected:
  const PortState& Port(PortId id) const { return parts_.ports.at(id); }

  // When tc sends a packet to the host, it may have to feed it into the device again. Generic XDP
  // would take that for a new arrival.
  absl::Status AcceptsAtTc(const Flow& flow) const {
    if (flow.verdict.IsFlattened())
      return Refuse("it runs the connection's stages, and so checks its windows");
    // The connection's own flow there would get no packet.
    if (flow.verdict.IsStaged() && flow.Pin() == TierKind::kTc)
      return Refuse("a rule pins it to tc, which comes after BPF");
    RETURN_IF_ERROR(CanEncodeSteps(flow));
    const PortState& ingress = Port(flow.InPort());
    if (ingress.mode != PortMode::kGeneric) return absl::OkStatus();
    for (const ft_step& step : EncodeSteps(flow, hooks_)) {
      if (step.target == FT_TARGET_HOST && (step.flags & FT_FALL_THROUGH) == 0) {
        return Refuse("port ", ingress.name,
                      " has generic XDP, where host must come last and without edits");
      }
    }
    return absl::OkStatus();
  }

 private:
  const BpfTierParts parts_;
  const uint8_t hooks_;
};

class XdpTier final : public BpfTier {
 public:
  using BpfTier::BpfTier;

  TierKind Kind() const override { return TierKind::kXdp; }

  absl::Status Accepts(const Flow& flow) const override {
    const PortState& ingress = Port(flow.InPort());
    if (ingress.tunnel && !ingress.no_xdp_ingress.empty())
      return Refuse("port ", ingress.name, ": ", ingress.no_xdp_ingress);
    if (!ingress.tunnel && ingress.HookInForce() != Hook::kXdp)
      return Refuse("port ", ingress.name, " has the tc hook");
    RETURN_IF_ERROR(AcceptsAtTc(flow));
    absl::Span<const Step> steps = flow.verdict.steps;
    const auto sends_nothing = [](const Step& step) {
      return step.target == Step::Target::kMeter ||
             (step.target == Step::Target::kSample && !step.edit &&
              step.tuple_from == Step::kSameTuple);
    };
    const size_t first = std::ranges::find_if_not(steps, sends_nothing) - steps.begin();
    if (first > FT_XDP_METERS)
      return Refuse("it has ", first, " meters and samples, and XDP runs ", int{FT_XDP_METERS});
    steps.remove_prefix(first);
    if (std::ranges::count(steps, Step::Target::kSample, &Step::target) != 0)
      return Refuse("XDP samples a frame only before its edits and its output");
    if (steps.size() > 1)
      return Refuse("it has ", steps.size(), " outputs, and XDP cannot copy a frame");
    if (steps.empty() || steps[0].target != Step::Target::kPort) return absl::OkStatus();
    if (steps[0].queue != 0) return Refuse("XDP sends past the device's queues");
    const Boxed<Encap>& encap = steps[0].encap;
    if (const PortState& tunnel = Port(steps[0].port); encap && !tunnel.no_xdp_egress.empty())
      return Refuse("port ", tunnel.name, ": ", tunnel.no_xdp_egress);
    if (encap && encap->underlay == PortId{})
      return Refuse("the path to ", encap->remote.Text(), " is by a device that is no port");
    if (encap && !encap->macs)
      return Refuse("the kernel has yet to find the next hop's MAC address");
    const PortState& egress = Port(encap ? encap->underlay : steps[0].port);
    if (egress.no_xdp_egress.empty()) return absl::OkStatus();
    return Refuse("port ", egress.name, " does not take XDP frames: ", egress.no_xdp_egress);
  }
};

class TcBpfTier final : public BpfTier {
 public:
  using BpfTier::BpfTier;

  TierKind Kind() const override { return TierKind::kTcBpf; }
  absl::Status Accepts(const Flow& flow) const override { return AcceptsAtTc(flow); }
};

}  // namespace

std::unique_ptr<Tier> MakeXdpTier(BpfTierParts parts, bool tc_may_help) {
  return std::make_unique<XdpTier>(parts, FT_RUN_AT_XDP | (tc_may_help ? FT_RUN_AT_TC : 0));
}

std::unique_ptr<Tier> MakeTcBpfTier(BpfTierParts parts) {
  return std::make_unique<TcBpfTier>(parts, FT_RUN_AT_TC);
}

}  // namespace flowtier
