// What the plugin writes to the switch.

#ifndef FLOWTIER_TOOLS_CNI_ENTITIES_H_
#define FLOWTIER_TOOLS_CNI_ENTITIES_H_

#include <string>
#include <vector>

#include "datapath/model/tunnel.h"
#include "datapath/model/types.h"
#include "flowtier/v1/switch.pb.h"
#include "tools/cni/ipam.h"

namespace flowtier::cni {

// A container's port has these, and kContainerLabel.
inline constexpr char kNetworkLabel[] = "cni.network";
inline constexpr char kIfnameLabel[] = "cni.ifname";
inline constexpr char kPodLabel[] = "cni.pod";      // If its name is known.
inline constexpr char kResultLabel[] = "cni.ipam";  // With 0, 1 and so on after it, for the parts.
// The gateway's has this.
inline constexpr char kGatewayLabel[] = "cni.gateway";

// All follow from the attachment, so that any command can find what another has left.
struct Names {
  Names(const std::string& network, const Attachment& attachment);

  std::string owner;
  std::string port;
};

// The one that was asked for, or else one that follows from the attachment.
MacAddress ContainerMac(const Request& request);

// What a network's containers share, each as a write that fails if it is there already.
absl::StatusOr<std::vector<v1::WriteRequest>> SharedWrites(const Request& request);

// The host may translate a connection between two containers, as kube-proxy does for a Service.
// These rules send its replies back through the gateway, so that the host can undo that.
absl::StatusOr<v1::WriteRequest> ReturnPath(const Request& request, const Addressing& addressing,
                                            const MacAddress& gateway);

// Each says that this is all that the container has.
absl::StatusOr<v1::WriteRequest> Attach(const Request& request, const Json& ipam_result,
                                        const std::string& pod);
v1::WriteRequest Detach(const Names& names);

}  // namespace flowtier::cni

#endif  // FLOWTIER_TOOLS_CNI_ENTITIES_H_
