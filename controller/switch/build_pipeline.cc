#include "controller/switch/build_pipeline.h"

namespace flowtier {
namespace {

// One whose output port is missing is left out.
std::vector<Mirror> ResolveMirrors(const Config& config, const std::string& bridge,
                                   const BridgeResources& resources) {
  const auto id_of = [&](const std::string& name) {
    const PortConfig* port = config.FindPort(name);
    return port != nullptr && port->spec.bridge == bridge ? port->id : PortId{};
  };
  std::vector<Mirror> mirrors;
  for (const auto& [id, written] : resources.mirrors) {
    const auto& [spec, counts] = written;
    Mirror mirror = {id,    spec.all, {}, {}, spec.vlans, id_of(spec.output), spec.output_vlan,
                     counts};
    for (const std::string& name : spec.ingress) mirror.ingress.insert(id_of(name));
    for (const std::string& name : spec.egress) mirror.egress.insert(id_of(name));
    if (mirror.output != PortId{} || mirror.output_vlan != 0) mirrors.push_back(std::move(mirror));
  }
  return mirrors;
}

}  // namespace

std::shared_ptr<const Pipeline> BuildPipeline(uint64_t generation, const Config& config,
                                              const Services& services, const Backend& backend,
                                              const BfdSessions& bfd) {
  auto next =
      std::make_shared<Pipeline>(generation, &services.GetState(), backend.Bpf().maps->meters);
  for (const auto& [name, bridge] : config.bridges) {
    const Boxed<BridgeResources> resources = services.ResourcesOf(name);
    next->AddBridge({name, bridge->tables, bridge->learned, resources, bridge->spec.MacCapacity(),
                     bridge->spec.table_miss, bridge->spec.report_invalid_ttl,
                     bridge->spec.snooping, ResolveMirrors(config, name, resources.OrDefault())});
    if (!bridge->taught) continue;
    for (const auto& [table, teachers] : *bridge->taught) next->AddTaughtTable(table);
  }
  for (const auto& [name, port] : *config.ports) {
    const PortState& state = backend.GetPorts().States().at(port.id);
    const PortConfig* peer = config.PeerOf(port);
    next->AddPort(port.spec.bridge, port.id,
                  {.number = port.number,
                   .up = state.up || peer != nullptr,
                   .max_frame = state.MaxFrame(),
                   .refine = backend.Tiers().RefinerFor(state),
                   .flower_first = backend.Tiers().IsFlowerFirst(state),
                   .patch = port.spec.options.kind == PortKind::kPatch,
                   .peer = peer != nullptr ? peer->id : PortId{},
                   .vlans = port.spec.vlans,
                   .ifindex = state.ifindex,
                   .tunnel = state.tunnel ? std::optional(port.spec.options.tunnel) : std::nullopt,
                   .role = backend.GetUnderlay().RoleOf(state),
                   .container = port.spec.labels.contains(kContainerLabel),
                   .bfd = port.spec.bfd.has_value(),
                   .bfd_down = port.spec.bfd && !bfd.Status(port.id).value_or(BfdStatus()).IsUp(),
                   .multicast_router = port.spec.multicast_router,
                   .policers = services.PolicersOf(port.id)});
  }
  return next;
}

std::vector<PortId> PortsThatDiffer(const Config& config, const Pipeline& old,
                                    const Pipeline& next) {
  std::vector<PortId> ports;
  for (const auto& [name, port] : *config.ports) {
    const Pipeline::Port* was = old.FindPort(port.id);
    const Pipeline::Port& now = *next.FindPort(port.id);
    if (was != nullptr && (was->up != now.up || was->policers != now.policers ||
                           (was->role != now.role && !old.TunnelKinds().empty())))
      ports.push_back(port.id);
  }
  return ports;
}

bool HasStaleRoles(const Pipeline& pipeline, const Backend& backend) {
  return !pipeline.TunnelKinds().empty() &&
         std::ranges::any_of(backend.GetPorts().States(), [&](const auto& entry) {
           const Pipeline::Port* port = pipeline.FindPort(entry.first);
           return port != nullptr && port->role != backend.GetUnderlay().RoleOf(entry.second);
         });
}

}  // namespace flowtier
