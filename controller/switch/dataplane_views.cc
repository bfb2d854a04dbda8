// The part of the Dataplane that tells what it is doing.

#include <algorithm>
#include <deque>
#include <functional>

#include "controller/config/errors.h"
#include "controller/switch/dataplane.h"

namespace flowtier {

PortView Dataplane::ViewPort(const PortConfig& port) const {
  const auto state = GetPorts().States().find(port.id);
  if (state == GetPorts().States().end()) return {port};
  const PortCounts own = stats_->GetCounters().Port(port.id);
  const DeviceFaults faults = GetPorts().FaultsOf(port.id);
  const PortStatistics counts = {
      .received = own.received,
      .sent = own.sent,
      .receive_drops = services_.CountPoliced(port.id) + faults.receive_drops,
      .send_drops = own.refused + faults.send_drops,
      .receive_errors = faults.receive_errors,
      .send_errors = faults.send_errors};
  PortView view = {port, state->second, counts, bfd_->Status(port.id)};
  if (port.spec.options.kind != PortKind::kPatch) return view;
  view.state.up = config_.PeerOf(port) != nullptr;
  if (!view.state.up)
    view.state.warnings = {
        absl::StrCat("it waits for a patch port ", port.spec.peer, " whose peer it is")};
  return view;
}

std::vector<PortView> Dataplane::ViewPorts(
    absl::FunctionRef<bool(const PortConfig&)> wanted) const {
  std::vector<PortView> ports;
  for (const auto& [name, port] : *config_.ports) {
    if (wanted(port)) ports.push_back(ViewPort(port));
  }
  std::ranges::sort(ports, {}, [](const PortView& port) {
    return std::tie(port.config.spec.bridge, port.config.number);
  });
  return ports;
}

absl::StatusOr<std::vector<FlowView>> Dataplane::ListFlows(const FlowQuery& query, absl::Time now) {
  const auto is_wanted = [&](const FlowStatus& flow) {
    const Pipeline::Port* port = pipeline_->FindPort(flow.port);
    return port != nullptr && query.tier.value_or(flow.tier) == flow.tier &&
           (query.bridge.empty() || port->bridge->name == query.bridge);
  };
  std::deque<std::pair<double, FlowTable::Id>> selected;
  flows_.ForEach([&](FlowTable::Id id, const FlowStatus& flow) {
    if (!is_wanted(flow)) return;
    selected.emplace_back(query.by_rate ? double{flow.meter.Read().likely} : flow.counts.packets,
                          id);
  });
  const size_t count = query.limit != 0 ? std::min(query.limit, selected.size()) : selected.size();
  if (count > FlowViewer::kMostListed) {
    return Error(absl::StatusCode::kResourceExhausted, "LIMIT", "a list may have ",
                 FlowViewer::kMostListed, " flows, and there are ", count,
                 "; give a limit, a tier or a bridge");
  }
  lock_.Unlocked([&] {
    std::ranges::nth_element(selected, selected.begin() + count, std::greater());
    selected.resize(count);
    std::ranges::sort(selected, std::greater());
  });
  std::vector<FlowView> views;
  views.reserve(count);
  for (const auto& [weight, id] : selected) {
    const FlowStatus* flow = flows_.Find(id);
    if (flow != nullptr && is_wanted(*flow)) views.push_back(Flows(now).View(*flow));
    lock_.Yield();
  }
  return views;
}

void Dataplane::LogFlow(const FlowStatus& flow, bool gone) {
  if (events_.flow_watchers == 0) return;
  const FlowViewer viewer = Flows(flow.last_used);
  events_.flows.Append(
      {gone ? Event::Type::kDeleted : Event::Type::kPut,
       std::make_shared<FlowView>(gone ? viewer.ViewGone(flow) : viewer.View(flow))});
}

void Dataplane::ViewStatus(StatusView& status) {
  status.connections = services_.GetState().connections.Size();
  status.max_connections = services_.GetState().connections.Capacity();
  status.large_tables = whole_tables_.View();
  status.placement_rounds = pacer_.Rounds();
  status.placement_round = pacer_.LastRound();
  status.revalidations = flows_.Revalidations();
  status.workers = GetWorkers().Stats();
  stats_->Save(config_);
  const Statistics::Totals& totals = stats_->Saved();
  status.drops = totals.drops;
  status.misses_to_host = totals.misses_to_host;
  for (const TierKind kind : kAllTiers) {
    TierView& view =
        status.tiers.emplace_back(ViewTier(kind, backend_->Tiers(), GetPorts().States()));
    view.traffic = flows_.Traffic(kind);
    view.packets = totals.decided[kind];
  }
}

}  // namespace flowtier
