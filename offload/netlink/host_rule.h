// HostRule: something that the host's stack does to packets, and that a tunnel would get past by
// skipping the stack. It may stand for more packets than the kernel's own rule does, never fewer.

#ifndef FLOWTIER_OFFLOAD_NETLINK_HOST_RULE_H_
#define FLOWTIER_OFFLOAD_NETLINK_HOST_RULE_H_

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "datapath/model/tunnel.h"

namespace flowtier {

// By default it is for every packet.
struct HostRule {
  struct Prefix {
    bool Contains(IpAddress other) const;

    IpAddress address;
    int length = 0;
  };

  // Whether it may apply to some of the tunnel's packets, in either direction.
  bool MayCover(const TunnelSpec& tunnel) const;
  bool IsOnAnyOf(absl::Span<const std::string> device_names) const;

  std::string reason;  // For `explain`, with "it" for the tunnel.
  int family = AF_UNSPEC;
  Prefix local;
  Prefix remote;
  uint8_t protocol = 0;
  uint16_t dst_port = 0;
  uint16_t dst_port_mask = 0;
  std::vector<std::string> devices;  // Each may end in '*'.
};

using HostRules = std::vector<HostRule>;

// `family` is AF_INET or AF_INET6.
bool MayRunOver(const TunnelSpec& tunnel, int family);

// Rules that cannot be read count as one for every packet. `subject` is what they are.
HostRules OrAssumeOne(absl::string_view subject, absl::StatusOr<HostRules> rules);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_NETLINK_HOST_RULE_H_
