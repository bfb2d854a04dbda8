// The switch's views and results as API messages.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_GRPC_ENCODE_H_
#define FLOWTIER_CONTROLLER_FRONTEND_GRPC_ENCODE_H_

#include "controller/config/write_history.h"
#include "controller/switch/packet_hub.h"
#include "controller/switch/views.h"
#include "datapath/conntrack/connection_table.h"
#include "flowtier/v1/switch.pb.h"
#include "offload/bpf/capture_ring.h"

namespace flowtier {

v1::BridgeState Encode(const BridgeView& bridge);
v1::PortState Encode(const PortView& port);
v1::RuleState Encode(const RuleView& rule);
v1::ResourceState Encode(const ResourceView& view);
v1::Connection Encode(const Connection& connection);
v1::Station Encode(const FdbEntryView& entry);
v1::Membership Encode(const MembershipView& view);
v1::Talker Encode(const Talker& talker);
v1::Flow Encode(const FlowView& flow);
v1::ExplainResponse Encode(const Explanation& explanation);
v1::Event Encode(const Event& event);
v1::PacketIn Encode(const PacketIn& packet);
v1::CapturedFrame Encode(CapturedFrame frame);
v1::WriteResponse Encode(const WriteResult& result);

// Without the version and the ids.
v1::GetStatusResponse Encode(const StatusView& status);

// Without the limits that the server sets.
v1::GetCapabilitiesResponse Capabilities();

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_GRPC_ENCODE_H_
