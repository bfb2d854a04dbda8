#include "controller/switch/flow_views.h"

#include <algorithm>

#include "datapath/translate/details.h"
#include "datapath/translate/stage.h"
#include "datapath/translate/stage_runner.h"
#include "datapath/translate/translate.h"

namespace flowtier {
namespace {

// Gives the view the outcome's tier.
void ViewOutcome(const Outcome& outcome, const TierList& tiers, FlowView& view) {
  view.tier = outcome.FastestTier();
  view.refusals.clear();
  for (const auto& [kind, tier, unavailable] : tiers.Slots()) {
    if (kind >= view.tier) break;
    std::string why = unavailable;
    if (tier != nullptr) why = std::string(tier->Accepts(outcome.flow).message());
    view.refusals.push_back({kind, why.empty() ? "a whole table's packets stay in BPF" : why});
  }
}

// Shows what a later stage's key has beyond the headers as the fields that rules see.
void ViewStage(const Stage& stage, const Flow& flow, FlowView& view) {
  view.stage = stage.id;
  MetadataMatch metadata;
  if (stage.operation.kind == FT_READ_DETAILS) {
    metadata.mask = DetailsIn(*flow.mask);
    view.match.mask &= Describe(Field::kInPort).Mask() | Describe(Field::kEthType).Mask();
  }
  metadata.mask.ct_mark = flow.mask->ct_mark;
  metadata.value = DetailsIn(flow.key) & metadata.mask;
  view.match.mask.ct_mark = view.match.mask.outcome = 0;
  view.match.value &= view.match.mask;
  if (metadata.mask.Any()) view.match.metadata = Boxed(metadata);
  if (stage.operation.kind == FT_SELECT) view.bucket = flow.key.outcome;
  if (const uint32_t known = ntohl(stage.context.now.metadata.ct_state);
      stage.operation.kind == FT_READ_DETAILS && known != 0)
    view.match.Add({Field::kCtState, known, 0xff});
  if (stage.operation.kind != FT_TRACK) return;
  const uint32_t state = flow.key.outcome & ~FT_CT_REFUSED;
  view.match.Add({Field::kCtState, state, 0xff});
  view.match.Add({Field::kCtZone, stage.operation.track.ct.zone, UINT16_MAX});
}

}  // namespace

FlowView FlowViewer::ViewGone(const FlowStatus& status) const {
  const Flow& flow = *status.flow;
  FlowView view = {.in_port = ports.at(flow.InPort()).name,
                   .match = {flow.key & *flow.mask, *flow.mask},
                   .actions = FlatActions(pipeline, flow),
                   .tier = status.tier,
                   .counts = status.counts,
                   .idle = std::max(now - status.last_used, absl::ZeroDuration()),
                   .packets_per_second = status.meter.Read().likely,
                   .ahead = status.ahead_of != nullptr};
  const Pipeline::Port* port = pipeline.FindPort(flow.InPort());
  if (port != nullptr) view.bridge = port->bridge->name;
  view.match.value.in_port = htons(Raw(port != nullptr ? port->number : kNoPort));
  if (const Stage* next = flow.verdict.NextStage()) view.next_stage = next->id;
  if (const Stage* stage = flow.verdict.OwnStage()) {
    ViewStage(*stage, flow, view);
  } else if (port != nullptr && port->tunnel) {
    view.match.Add(
        {Field::kTunId, ntohl(flow.key.tun_id), flow.mask->tun_id != 0 ? UINT64_MAX : 0});
    view.match.Add({port->tunnel->option ? Field::kTunMetadata0 : Field::kTunSrc,
                    ntohl(flow.key.tun_src), ntohl(flow.mask->tun_src)});
  }
  if (flow.verdict.steps.empty()) view.drop_reason = flow.verdict.drop_reason;
  return view;
}

FlowView FlowViewer::View(const FlowStatus& status) const {
  FlowView view = ViewGone(status);
  view.refusals = flows.GetPlacer().Explain(status);
  return view;
}

FlowStatus FlowViewer::Imagine(const FlowKey& key, Translation translation) const {
  MaskSet& masks = flows.Masks().Of(PortId{ntohs(key.in_port)}, translation.verdict.OwnStage());
  FlowStatus imagined;
  imagined.flow = std::make_shared<const Flow>(
      Flow{key, masks.Preview(translation.mask), std::move(translation.verdict)});
  imagined.tier = flows.GetPlacer().Predict(*imagined.flow);
  imagined.last_used = now;
  return imagined;
}

Explanation FlowViewer::Explain(Upcall upcall, const Packet* packet,
                                absl::Span<const uint32_t> ct_next) const {
  const FlowKey& key = upcall.key;
  StageRunner runner;
  upcall.runner = &runner;
  runner.Start(pipeline.GetState(), upcall);
  // Registers that are set from the start make it no real packet.
  const bool is_real = !upcall.metadata.Any();

  Explanation explanation = {.cached = true};
  const FlowStatus* const first = is_real ? flows.Find(key) : nullptr;
  const bool flattened = first != nullptr && first->flow->verdict.IsFlattened() && ct_next.empty();
  upcall.in_one_stage = flattened;
  FlowKey stage_key = key;
  Translation translation = Translate(pipeline, upcall, &explanation.tables);
  FlowStatus imagined;
  const FlowStatus* status = nullptr;
  while (true) {
    const StagePtr next = translation.verdict.dependencies.OrDefault().next;
    status = is_real ? flows.Find(stage_key, translation.verdict.OwnStage()) : nullptr;
    // A flow may match a packet that it leaves to the daemon, such as a fragment.
    if (status == nullptr || status->flow->verdict.NextStage() != next.get() ||
        status->flow->verdict.IsFlattened() != translation.verdict.IsFlattened()) {
      explanation.cached = false;
      status = &(imagined = Imagine(stage_key, std::move(translation)));
    }
    if (next == nullptr) break;
    explanation.earlier_flows.push_back(View(*status));
    stage_key = runner.Run(*next);
    if (next->operation.shows_nat != 0 && !ct_next.empty()) {
      stage_key = runner.Suppose(*next, ct_next.front());
      ct_next.remove_prefix(1);
    }
    translation = Resume(pipeline, next, upcall, stage_key, &explanation.tables);
  }

  const Outcome* outcome = whole_tables.Explain(key, explanation.tables);
  explanation.whole_table = outcome != nullptr && is_real &&
                            (first == nullptr || TraitsOf(first->tier).behind_whole_tables);
  explanation.cached |= explanation.whole_table;
  FlowView& view = explanation.flow = View(*status);
  view.actions = FlatActions(pipeline, *status->flow, &runner);
  if (explanation.whole_table) ViewOutcome(*outcome, flows.Tiers(), view);
  // All its stages run in one tier.
  for (const FlowView& earlier : explanation.earlier_flows) {
    if (earlier.tier <= view.tier) continue;
    view.tier = earlier.tier;
    view.refusals = earlier.refusals;
  }

  const Tier* holder = flows.Tiers().Find(view.tier);
  if (packet == nullptr || holder == nullptr) return explanation;
  const std::optional<std::string> why = holder->WhyPassedDown(*packet, key, *status->flow);
  if (!why) return explanation;
  // No tier after the flow's own holds it, so the packet goes all the way.
  std::erase_if(view.refusals, [&](const Refusal& refusal) { return refusal.tier > view.tier; });
  for (const TierKind tier : kAllTiers) {
    if (tier < view.tier || tier == TierKind::kUser) continue;
    view.refusals.push_back({tier, tier == view.tier ? "it has the flow, but passes down " + *why
                                                     : "it does not have the flow"});
  }
  view.tier = TierKind::kUser;
  return explanation;
}

}  // namespace flowtier
