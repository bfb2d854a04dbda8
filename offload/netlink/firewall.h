// Reads the firewalls of the daemon's namespace: whatever is on a netfilter hook that the host's
// own packets pass. It reads no rule, so any rule at all counts, as does a policy other than to
// accept.

#ifndef FLOWTIER_OFFLOAD_NETLINK_FIREWALL_H_
#define FLOWTIER_OFFLOAD_NETLINK_FIREWALL_H_

#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "offload/netlink/host_rule.h"

namespace flowtier {

// Also what iptables-nft has written.
absl::StatusOr<HostRules> ReadNftables();

// Both of iptables-legacy and ip6tables-legacy.
absl::StatusOr<HostRules> ReadLegacyIptables();

// BPF programs on netfilter hooks. The kernel does not say which namespace a link is in, so all of
// the machine's count. For one thread at a time.
class NetfilterLinks {
 public:
  absl::StatusOr<HostRules> Read();

 private:
  absl::flat_hash_map<uint32_t, std::optional<HostRule>> known_;  // Links of all types, by id.
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_NETLINK_FIREWALL_H_
