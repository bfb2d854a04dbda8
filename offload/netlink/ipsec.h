// Reads the IPsec policies of the daemon's namespace.

#ifndef FLOWTIER_OFFLOAD_NETLINK_IPSEC_H_
#define FLOWTIER_OFFLOAD_NETLINK_IPSEC_H_

#include "absl/status/statusor.h"
#include "offload/netlink/host_rule.h"

namespace flowtier {

// Those that protect or block what the host itself sends or receives, its default policy included.
absl::StatusOr<HostRules> ReadIpsecPolicies();

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_NETLINK_IPSEC_H_
