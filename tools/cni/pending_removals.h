// Containers that were deleted while no daemon ran, and whose ports and rules it still has. Each
// is an empty file, CONTAINER:IFNAME, until a later call can delete them.

#ifndef FLOWTIER_TOOLS_CNI_PENDING_REMOVALS_H_
#define FLOWTIER_TOOLS_CNI_PENDING_REMOVALS_H_

#include "tools/client/client.h"
#include "tools/cni/request.h"

namespace flowtier::cni {

absl::Status PostponeRemoval(const Request& request);

// Those of the request's network. Every call begins with this, so a container that comes back does
// not lose its new port to another call.
absl::Status FinishRemovals(const Request& request, const Client& client);

}  // namespace flowtier::cni

#endif  // FLOWTIER_TOOLS_CNI_PENDING_REMOVALS_H_
