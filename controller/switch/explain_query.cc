#include "controller/switch/explain_query.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "controller/config/errors.h"
#include "datapath/translate/stage_runner.h"
#include "datapath/translate/translate.h"

namespace flowtier {
namespace {

// Zeros, in what a question leaves out, would make its packet invalid to connection tracking.
void MakeTrackable(const FlowKey& given, FlowKey& key) {
  if ((key.ip_frag & FT_FRAG_LATER) != 0) return;
  if (Meets(key, Prerequisite::kTcp) && given.tcp_flags == 0) key.tcp_flags = htons(kTcpAck);
  const bool ports = Meets(key, Prerequisite::kPorts);
  if (ports && given.tp_dst == 0) key.tp_dst = htons(49152);
  if (given.tp_src != 0) return;
  if (ports) key.tp_src = htons(49152);
  if (Meets(key, Prerequisite::kIcmp)) key.tp_src = htons(ICMP_ECHO);
  if (Meets(key, Prerequisite::kIcmpv6)) key.tp_src = htons(ICMP6_ECHO_REQUEST);
}

bool MeetsCt(const Pipeline& pipeline, Upcall packet) {
  StageRunner runner;
  packet.runner = &runner;
  packet.in_one_stage = true;
  runner.Start(pipeline.GetState(), packet);
  return Translate(pipeline, packet).met_ct;
}

// Moves what the question says of the outer headers to where a real packet has it.
void MakeTunnelled(const TunnelSpec& tunnel, Upcall& packet) {
  const auto take = [&](Field field) {
    const auto value = static_cast<uint32_t>(Describe(field).Get(packet.metadata));
    Describe(field).Set(packet.metadata, 0);
    return value;
  };
  packet.key.tun_id = htonl(tunnel.key.value_or(take(Field::kTunId)));
  const IpAddress remote = tunnel.remote.value_or(IpAddress::Ipv4(take(Field::kTunSrc)));
  packet.key.tun_src = remote.IsIpv4() ? htonl(static_cast<uint32_t>(remote.Value())) : 0;
  if (tunnel.option) packet.key.tun_option = htonl(take(Field::kTunMetadata0));
}

}  // namespace

absl::StatusOr<Explanation> Answer(ExplainQuery query, const FlowViewer& viewer) {
  FlowKey key = query.match.value;
  Packet packet = {reinterpret_cast<uint8_t*>(query.frame.data()),
                   static_cast<uint32_t>(query.frame.size())};
  const bool has_frame = !query.frame.empty();
  if (has_frame && !packet.Parse(key)) {
    return InvalidError("the frame is too short for its Ethernet header, and would be dropped");
  }
  if (packet.bad_fragment) {
    return InvalidError(
        "the frame is a first fragment without all of its headers, or a later one that overlaps "
        "them, and would be dropped");
  }
  if (!has_frame && Meets(key, Prerequisite::kIp) && query.match.mask.ip_ttl == 0) key.ip_ttl = 64;
  if (key.eth_type == 0) key.eth_type = htons(FT_ETH_TYPE_NONE);

  const Pipeline::Bridge* bridge = viewer.pipeline.FindBridge(query.bridge);
  if (bridge == nullptr) return NoSuchBridgeError(query.bridge);
  const auto port = bridge->ports.find(PortNumber{ntohs(key.in_port)});
  if (port == bridge->ports.end()) {
    return Error(absl::StatusCode::kNotFound, "NOT_FOUND", "bridge '", query.bridge,
                 "' has no port ", ntohs(key.in_port));
  }
  key.in_port = htons(Raw(port->second));
  Upcall upcall = {key, query.match.metadata.OrDefault().value};
  if (const auto& tunnel = viewer.pipeline.FindPort(port->second)->tunnel) {
    MakeTunnelled(*tunnel, upcall);
  }
  if (has_frame) {
    upcall.transport = Upcall::TransportOf(packet);
    return viewer.Explain(upcall, &packet, query.ct_next);
  }
  if (MeetsCt(viewer.pipeline, upcall)) {
    if (upcall.metadata.ct_state != 0) {
      return InvalidError(
          "ct would replace the packet's ct_state; give what it is to find with --ct-next");
    }
    MakeTrackable(query.match.mask, upcall.key);
  }
  return viewer.Explain(upcall, nullptr, query.ct_next);
}

}  // namespace flowtier
