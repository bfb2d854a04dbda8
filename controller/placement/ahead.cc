#include "controller/placement/ahead.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "controller/placement/policy.h"
#include "controller/placement/usual_packets.h"
#include "datapath/base/two_stages.h"
#include "datapath/translate/translate.h"

namespace flowtier {
namespace {

constexpr size_t kBatch = 512;

// To a software tier, that is. A port that offloads has its flows refined whatever their pin.
bool IsPinnedToRefined(const Verdict& verdict) {
  const TierTraits& tier = TraitsOf(verdict.Pin().value_or(TierKind::kUser));
  return tier.needs_refined_masks && !tier.hardware;
}

}  // namespace

// It reads only the pipeline, so any thread may run it.
class AheadFlows::Planner {
 public:
  // With `refine`, the flows are fit for flower.
  Planner(const Pipeline& pipeline, const RuleAtPort& source, bool refine,
          Classifier::Overlaps& overlaps)
      : pipeline_(pipeline), source_(source), refine_(refine), overlaps_(overlaps) {}

  Candidates Run() && {
    Match match = source_.rule->spec.match;
    match.value.in_port = htons(Raw(source_.port));
    match.mask.in_port = 0xffff;
    if (!refine_ || Refiner() != nullptr) Add(match.value, match.mask);
    return std::move(candidates_);
  }

 private:
  MaskRefiner Refiner() const { return pipeline_.FindPort(source_.port)->refine; }

  void Add(const FlowKey& key, const FlowKey& region) {
    std::optional<Verdict> verdict = TranslateRegion(pipeline_, key, region, overlaps_);
    // In a table that rules are learned into, the flow would hide a fresh one from its first
    // packet.
    if (!verdict || IsArbitrary(*verdict, region) || pipeline_.MayBeTaught(*verdict->basis)) return;
    // A rule for any port also matches the one that it sends to, but nobody means that.
    const bool wanted =
        std::ranges::count(verdict->rules, source_.rule) != 0 &&
        (!verdict->steps.empty() || verdict->drop_reason != DropReason::kIngressPort);
    FlowKey mask = verdict->basis->consulted;
    if (wanted && refine_) mask = Refiner()(key, *verdict) | Describe(Field::kEthType).Mask();
    // With a usual value in place of zero, such as a TTL, the rule may yet be reached.
    for (const Field open : kOpenFields) {
      const FieldInfo& field = Describe(open);
      if (field.Get(mask & ~region) == 0) continue;
      for (const int value : UsualValues(open, key)) {
        Add(key | field.Place(value), region | field.Mask());
      }
      return;
    }

    if (!wanted || (!refine_ && IsPinnedToRefined(*verdict))) return;
    candidates_.push_back(
        {std::make_shared<Flow>(Flow{key, nullptr, *std::move(verdict), /*ahead=*/true}), mask});
  }

  const Pipeline& pipeline_;
  const RuleAtPort& source_;
  const bool refine_;
  Classifier::Overlaps& overlaps_;
  Candidates candidates_;
};

// A table of filters may have hundreds of masks. Proving that no rule overlaps another then takes
// long, and is in vain for all but the few masks that a port has room for.
AheadFlows::Candidates AheadFlows::Plan(const RuleAtPort& source, bool refine,
                                        Classifier::Overlaps& overlaps) const {
  if (!masks_.Of(source.port).CouldSpare(source.rule->spec.match.mask, IdentifyingBits()))
    return {};
  return Planner(pipeline_, source, refine, overlaps).Run();
}

bool AheadFlows::AnyRoom(PortId port) const {
  return tiers_.Any([&](const Tier& tier) { return AdmitsAtOnce(tier.RoomFor(port)); });
}

bool AheadFlows::Offloads(PortId port) const {
  return tiers_.Any([&](const Tier& tier) {
    return tier.Traits().hardware && tier.RoomFor(port).place != nullptr;
  });
}

bool AheadFlows::HasPlace(const Flow& flow) const {
  return std::ranges::any_of(tiers_.Candidates(flow), [&](const Tier* tier) {
    return AdmitsAtOnce(tier->RoomFor(flow.InPort())) && tier->HasRoom(flow).ok();
  });
}

bool AheadFlows::Complete(Candidate& candidate) {
  Flow& flow = *candidate.flow;
  flow.mask = masks_.Of(flow.InPort()).Spare(candidate.mask);
  return flow.mask != nullptr && HasPlace(flow);
}

size_t AheadFlows::Make(absl::Span<const RuleAtPort> sources, Visit visit,
                        absl::FunctionRef<bool()> go_on) {
  struct Task {
    const RuleAtPort* source;
    bool refine;
  };
  std::vector<Task> tasks;
  absl::flat_hash_set<PortId> ports;
  for (const RuleAtPort& source : sources) {
    const Pipeline::Port* port = pipeline_.FindPort(source.port);
    if (port == nullptr || port->patch || !AnyRoom(source.port)) continue;
    tasks.push_back({&source, Offloads(source.port)});
    ports.insert(source.port);
  }

  Classifier::Overlaps first_stage_overlaps;
  const auto plan = [&](absl::Span<const Task> some) {
    std::vector<Candidates> candidates;
    candidates.reserve(some.size());
    for (const auto [source, refine] : some) {
      candidates.push_back(Plan(*source, refine, first_stage_overlaps));
    }
    return candidates;
  };
  bool going = true;
  size_t done = sources.size();
  // Returns whether any was fit to be visited.
  const auto offer = [&](const RuleAtPort& source, Candidates candidates) {
    bool any = false;
    for (Candidate& each : candidates) {
      if (!going || !Complete(each)) continue;
      going = visit(source, std::move(each.flow));
      any = true;
    }
    return any;
  };
  const auto place = [&](absl::Span<const Task> some, std::vector<Candidates>& candidates) {
    for (size_t i = 0; i < some.size() && going; ++i) {
      const auto [source, refine] = some[i];
      if (!offer(*source, std::move(candidates[i])) && !refine && AnyRoom(source->port))
        offer(*source, Plan(*source, /*refine=*/true, overlaps_));
      if (go_on()) continue;
      done = source - sources.data() + 1;
      return false;
    }
    return going && std::ranges::any_of(ports, [&](PortId port) { return AnyRoom(port); });
  };
  InTwoStages(absl::MakeConstSpan(tasks), kBatch, plan, place);
  return done;
}

std::optional<Verdict> AheadFlows::Retranslate(const Flow& flow) {
  std::optional<Verdict> verdict = TranslateRegion(pipeline_, flow.key, *flow.mask, overlaps_);
  if (!verdict || !flow.mask->Covers(verdict->basis->consulted)) return std::nullopt;
  // A flow that is too wide for flower would keep its packets from ever reaching it.
  const MaskRefiner refine = pipeline_.FindPort(flow.InPort())->refine;
  const bool for_flower = Offloads(flow.InPort()) || IsPinnedToRefined(*verdict);
  if (for_flower && refine != nullptr && !verdict->IsStaged() &&
      (flow.mask->eth_type == 0 || !flow.mask->Covers(refine(flow.key, *verdict)))) {
    return std::nullopt;
  }
  return verdict;
}

}  // namespace flowtier
