#include "controller/switch/flow_views.h"

#include <algorithm>
#include <functional>

#include "controller/config/errors.h"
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
  if (port != nullptr && port->tunnel) {
    view.match.Add(
        {Field::kTunId, ntohl(flow.key.tun_id), flow.mask->tun_id != 0 ? UINT64_MAX : 0});
    view.match.Add({Field::kTunSrc, ntohl(flow.key.tun_src), ntohl(flow.mask->tun_src)});
  }
  if (flow.verdict.steps.empty()) view.drop_reason = flow.verdict.drop_reason;
  return view;
}

FlowView FlowViewer::View(const FlowStatus& status) const {
  FlowView view = ViewGone(status);
  view.refusals = flows.GetPlacer().Explain(status);
  return view;
}

absl::StatusOr<std::vector<FlowView>> FlowViewer::List(const FlowQuery& query) const {
  std::vector<std::pair<double, const FlowStatus*>> selected;
  flows.ForEach([&](const FlowStatus& flow) {
    if (query.tier.value_or(flow.tier) != flow.tier) return;
    if (!query.bridge.empty() && pipeline.FindPort(flow.port)->bridge->name != query.bridge) return;
    selected.emplace_back(query.by_rate ? double{flow.meter.Read().likely} : flow.counts.packets,
                          &flow);
  });
  if (query.limit != 0 && query.limit < selected.size()) {
    std::ranges::nth_element(selected, selected.begin() + query.limit, std::greater());
    selected.resize(query.limit);
  }
  if (selected.size() > kMostListed) {
    return Error(absl::StatusCode::kResourceExhausted, "LIMIT", "a list may have ", kMostListed,
                 " flows, and there are ", selected.size(), "; give a limit, a tier or a bridge");
  }
  std::ranges::sort(selected, std::greater());
  std::vector<FlowView> views;
  views.reserve(selected.size());
  for (const auto& [weight, flow] : selected) views.push_back(View(*flow));
  return views;
}

Explanation FlowViewer::Explain(const Upcall& upcall, const Packet* packet) const {
  const FlowKey& key = upcall.key;
  Explanation explanation;
  Translation translation = Translate(pipeline, upcall, &explanation.tables);
  const Outcome* outcome = whole_tables.Explain(key, explanation.tables);
  // Registers that are set from the start make it no real packet.
  const FlowStatus* status = upcall.side.Any() ? nullptr : flows.Find(key);
  explanation.whole_table = outcome != nullptr && !upcall.side.Any() &&
                            (status == nullptr || TraitsOf(status->tier).behind_whole_tables);
  explanation.cached = status != nullptr || explanation.whole_table;
  FlowStatus imagined;
  if (status == nullptr) {
    imagined.flow = std::make_shared<const Flow>(
        Flow{key, flows.Masks().Preview(PortId{ntohs(key.in_port)}, translation.mask),
             std::move(translation.verdict)});
    imagined.tier = flows.GetPlacer().Predict(*imagined.flow);
    imagined.last_used = now;
    status = &imagined;
  }

  FlowView& view = explanation.flow = View(*status);
  if (explanation.whole_table) ViewOutcome(*outcome, flows.Tiers(), view);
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
