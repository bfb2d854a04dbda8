// Mirrors and `sample`, which watch a packet without changing its fate.

#include <algorithm>

#include "datapath/translate/translator.h"

namespace flowtier {

void Translator::Do(action::Sample sample) {
  basis_.uses_resources = true;
  const auto& exports = place_.bridge->resources.OrDefault().exports;
  const auto found = exports.find(sample.export_id);
  if (found == exports.end() || found->second.protocol != ExportSpec::Protocol::kIpfix)
    return Note(
        [&] { return absl::StrCat("sample: there is no IPFIX export ", sample.export_id); });
  context_.AddStep({.target = Step::Target::kSample,
                    .observes = true,
                    .packet_in = std::make_shared<PacketInContext>(
                        PacketInContext{.action = {.reason = action::PacketInReason::kSample},
                                        .bridge = place_.bridge->name,
                                        .sample = sample})});
}

// For a packet that is coming in by the port, or is about to leave by it.
void Translator::RunMirrors(PortId id, bool egress) {
  const Pipeline::Port& port = *pipeline_.FindPort(id);
  const Pipeline::Bridge& bridge = *port.bridge;
  for (const Mirror& mirror : bridge.mirrors) {
    if (Suspended() || context_.Now().observing) return;
    const uint64_t name = ft_mix(bridge.id, mirror.id);
    if (!egress && depth_ == 0 && MayCarryCopy(mirror)) mirrored_.push_back(name);
    const bool selected = mirror.all || (egress ? mirror.egress : mirror.ingress).contains(id);
    const bool is_own =
        mirror.output != PortId{} && (mirror.output == id || mirror.output == ingress_);
    if (!selected || is_own || std::ranges::count(mirrored_, name) != 0) continue;
    if (!mirror.vlans.empty() || mirror.output_vlan != 0) {
      const auto tagged = static_cast<uint16_t>(context_.Read(Field::kVlanVid, 0x0fff));
      const uint16_t vlan = tagged != 0 ? tagged : port.vlans.tag.value_or(0);
      if (!mirror.vlans.empty() && std::ranges::count(mirror.vlans, vlan) == 0) continue;
      if (mirror.output_vlan != 0 && vlan == mirror.output_vlan) continue;  // It may be a copy.
    }
    mirrored_.push_back(name);
    dependencies_.buckets.push_back(mirror.counts);
    Note([&] { return absl::StrCat("mirror ", mirror.id, " gets a copy"); });
    const DropReason reason = verdict_.drop_reason;
    Fork([&] { SendToMirror(mirror, bridge); });
    verdict_.drop_reason = reason;
  }
}

// If the underlay is in the mirror's own bridge, each copy passes there again in its outer packet.
bool Translator::MayCarryCopy(const Mirror& mirror) {
  const Pipeline::Port* output = pipeline_.FindPort(mirror.output);
  if (output == nullptr || !output->tunnel || !IsOuterPacket()) return false;
  const std::optional<IpAddress>& remote = output->tunnel->remote;
  if (!remote) return true;
  return context_.Has(remote->IsIpv4() ? Prerequisite::kIpv4 : Prerequisite::kIpv6) &&
         context_.Read(remote->IsIpv4() ? Field::kIpv4Dst : Field::kIpv6Dst) == remote->Value();
}

void Translator::SendToMirror(const Mirror& mirror, const Pipeline::Bridge& bridge) {
  context_.Observe();
  context_.ActionSet().clear();
  context_.SetQueue(0);
  if (mirror.output != PortId{}) return Send(mirror.output);
  basis_.depends_on_port_set = true;
  for (const auto& [number, id] : bridge.ports) {
    if (pipeline_.FindPort(id)->vlans.Carries(mirror.output_vlan) && !bridge.IsMirrorOutput(id))
      SendInVlan(id, mirror.output_vlan, /*from_access=*/false);
  }
}

}  // namespace flowtier
