// A switch whose namespace has an underlay: a veth to a plain Linux peer.

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_TUNNEL_FIXTURE_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_TUNNEL_FIXTURE_H_

#include <memory>
#include <optional>
#include <string>

#include "tests/lab/device_state.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {

struct TunnelOptions {
  std::string type = "vxlan";
  std::string remote = "192.0.2.2";  // Empty for each flow's own.
  std::optional<uint32_t> key = 100;
  std::string local;
  uint32_t number = 9;
  std::string bridge;
};

v1::Entity TunnelOf(const std::string& name, const TunnelOptions& options);

// The switch's end is 192.0.2.1 and 2001:db8::1, and the peer's ends in 2.
class TunnelTest : public PlacementTest {
 protected:
  static constexpr char kUnderlay[] = "under";
  static constexpr char kOwnMac[] = "02:00:00:00:aa:01";
  static constexpr char kPeerMac[] = "02:00:00:00:aa:02";

  void TearDown() override;

  struct UnderlayOptions {
    int mtu = 1600;
    bool port_at_tc = false;  // In the `tc-bpf` placement.
  };
  // It is port 8 if the placement's first hook is XDP, or if the options say so.
  void AddUnderlay(UnderlayOptions options);
  void AddUnderlay() { AddUnderlay({}); }
  const Host& peer() const { return *peer_; }

  // With the rule that gives the underlay's packets to the host.
  void SetTunnelRules(const std::string& rules) const;

  // Gives the peer a device "tun" with 10.0.0.2 and fd00::2, in place of any that it has.
  void SetPeersDevice(const std::string& type, bool ipv6, int mtu = 1500) const;

  // Both ways between host 1 and that device. Returns the packets of the second time.
  lab::TierPackets Transfer(const std::string& address) const;

  // A VXLAN frame as the peer would send it.
  static FrameSpec FromPeer(const Frame& inner, uint32_t key, bool ipv6 = false);
  // The next one that reaches the peer.
  Frame ReceiveAtPeer() const;
  // What the switch's only tunnel device has carried.
  lab::DeviceState TunnelDevice() const;
  // Whether the tc hook can do without that to receive.
  bool KernelCanDecapsulate() const;
  // Until the placement's tier has carried it: `send` must each time see the right result.
  void UntilCarried(absl::FunctionRef<void()> send) const;

 private:
  std::unique_ptr<Host> peer_;
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_TUNNEL_FIXTURE_H_
