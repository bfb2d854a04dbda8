// The qdiscs that limit rates: the HTB of a port's queues, and other programs' ones.

#ifndef FLOWTIER_OFFLOAD_NETLINK_QDISCS_H_
#define FLOWTIER_OFFLOAD_NETLINK_QDISCS_H_

#include "datapath/model/qos.h"
#include "offload/netlink/links.h"

namespace flowtier {

// Whether the device's qdisc is one that holds packets back, whoever has put it there.
bool IsShaped(const Link& link);

// Replaces the device's qdisc with an HTB, or changes the one that this has made before. Queue N is
// its class 1:(N + 1).
absl::Status SetShaping(Links& links, const Link& link, const Shaping& shaping);

// Gives the device its default qdisc, if it has that one.
absl::Status RemoveShaping(Links& links, const Link& link);

uint64_t CountQdiscDrops(Links& links, const Link& link);

// The limit of a TBF on an IFB device, if a u32 filter sends what the device receives there. That
// is how CNI's bandwidth plugin limits what a container sends.
Policing FindIngressShaping(Links& links, const Link& link);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_NETLINK_QDISCS_H_
