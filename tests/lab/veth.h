// Veth pairs between lab namespaces.
//
//   AddVeth(switch_ns, host, {.port = "p1", .addresses = {"10.0.0.1/24", "fd00::1/64"}});

#ifndef FLOWTIER_TESTS_LAB_VETH_H_
#define FLOWTIER_TESTS_LAB_VETH_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tests/lab/namespace.h"

namespace flowtier::lab {

// The offloads at the host's end.
enum class Offloads : uint8_t {
  // As the kernel makes them, and as a container gets them.
  kDefault,
  // The host finishes checksums, segments and VLAN tags itself, since XDP sees only the bytes.
  // GRO is on, because without it a veth has no NAPI context and redirected frames vanish.
  kForXdp,
  // The same, but GRO merges nothing, so a FrameSocket sees each frame as it was sent.
  kForXdpUnmerged,
};

struct VethOptions {
  std::string port;                    // The name of the switch's end.
  std::string device = "eth0";         // The name of the host's end, in the host's namespace.
  std::string port_mac;                // Empty means random.
  std::string mac;                     // The same, for the host's end.
  std::vector<std::string> addresses;  // The host's, with prefix lengths. Usable at once.
  int mtu = 1500;
  int queues = 1;  // Receive and transmit, at both ends.
  Offloads offloads = Offloads::kDefault;
  // Whether the host makes a link-local address and solicits routers. The switch's end never does.
  // A host without this and without addresses sends nothing of its own accord.
  bool ipv6_autoconf = false;
};

// Returns once both ends carry frames. The two namespaces may be the same.
absl::Status AddVeth(const Namespace& switch_ns, const Namespace& host, const VethOptions& options);

}  // namespace flowtier::lab

#endif  // FLOWTIER_TESTS_LAB_VETH_H_
