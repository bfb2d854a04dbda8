// ipMasq: the host routes a network's packets to the outside, from its own address.

#ifndef FLOWTIER_TOOLS_CNI_MASQUERADE_H_
#define FLOWTIER_TOOLS_CNI_MASQUERADE_H_

#include <string>

#include "tools/cni/ipam.h"

namespace flowtier::cni {

// Adds the addresses' subnets to the network's nftables table, and turns forwarding on, both in
// the caller's namespace. It is safe to repeat, also concurrently.
absl::Status Masquerade(const std::string& network, const Addressing& addressing);

}  // namespace flowtier::cni

#endif  // FLOWTIER_TOOLS_CNI_MASQUERADE_H_
