// The fixture of every system test: a real flowtierd, with hosts on numbered ports.
//
//   TEST_P(EveryTierTest, Forwards) {
//     AddHosts(2);
//     SetRules("in_port=1 actions=output:2");
//     ExpectCarried(tier(), {1, frame}, {{2, frame}});
//   }
//
// A helper that cannot do its job fails the test and ends it.

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_FIXTURE_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_FIXTURE_H_

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "datapath/model/types.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/lab/tier_packets.h"
#include "tests/system/harness/must.h"
#include "tests/system/harness/requests.h"
#include "tests/system/harness/testbed.h"
#include "tests/system/harness/traffic.h"

namespace flowtier {

// A way to run the switch that puts its flows in certain tiers.
struct Placement {
  std::string name;
  std::vector<std::string> tiers;  // All that the daemon may use; with none, it has its default.
  std::vector<v1::Hook> hooks;     // The ports take these in turn.
  int nic_ports = 0;               // So many hosts are on the simulated NIC, and the rest on veths.
  bool needs_flower = false;
  bool ahead = false;  // Without it, each flow starts with a packet in `user`.
  bool zero_copy = false;
};

inline Placement Ahead(Placement placement) {
  placement.name += "Ahead";
  placement.ahead = true;
  return placement;
}

inline const Placement kUserAtXdp = {"UserAtXdpHook", {"user"}, {v1::HOOK_XDP}};
inline const Placement kUserAtTc = {"UserAtTcHook", {"user"}, {v1::HOOK_TC}};
inline const Placement kXdp = {"Xdp", {"xdp"}, {v1::HOOK_XDP}};
inline const Placement kTcBpf = {"TcBpf", {"tc-bpf"}, {v1::HOOK_TC}};
inline const std::vector<Placement> kEveryTier = {kUserAtXdp, kUserAtTc, kXdp, kTcBpf};

inline const Placement kTc = {"Tc", {"tc"}, {v1::HOOK_TC, v1::HOOK_XDP}, 0, true};
inline const Placement kHw = {"Hw", {"hw"}, {v1::HOOK_TC}, 4, true};

inline const Placement kDefaults = {.name = "Defaults", .hooks = {v1::HOOK_AUTO}, .ahead = true};
inline const Placement kXdpHooks = {"XdpHooks", {}, {v1::HOOK_XDP}};
inline const Placement kMixedHooks = {"MixedHooks", {}, {v1::HOOK_XDP, v1::HOOK_TC}};

// For googletest's test names and messages.
void PrintTo(const Placement& placement, std::ostream* out);
void PrintTo(const Counts& counts, std::ostream* out);

std::string TierOf(const v1::Flow& flow);

// Why `tier` does not run the flow, or "".
std::string RefusalOf(const v1::Flow& flow, const std::string& tier);

struct HostOptions {
  std::optional<v1::Hook> hook;           // Unset means the placement's.
  std::optional<lab::Offloads> offloads;  // Unset means those that suit the hook.
  bool ip = false;                        // See HostKind.
  int mtu = 1500;
  int queues = 1;
  v1::FailMode fail_mode = v1::FAIL_MODE_DROP;
};

class SwitchTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Gives the test an empty switch, in place of any that it has.
  void Start(const Placement& placement, const Flags& more_flags = {});

  Testbed& testbed() const { return *testbed_; }
  const lab::Namespace& switch_ns() const { return testbed_->ns(); }
  std::string address() const { return testbed_->daemon().address(); }
  const Client& api() const { return testbed_->api(); }

  // Hosts are numbered from 1, as are their ports. PlugHost makes the veth but not the port. In a
  // guest with `--wires`, the first hosts are on those instead.
  const Host& PlugHost(const HostOptions& options = {});
  void AddHosts(int count, const HostOptions& options = {});
  const Host& host(int number) const { return *hosts_.at(number - 1); }
  v1::Hook HookOf(int number) const;
  v1::PortStatus AddPort(const std::string& device, const PortOptions& options);
  void SetVlans(int number, const std::string& setting) const;  // "tag=1", "trunks=1,2" or "".

  // Change devices, which also keeps this test's hosts from being passed on.
  void Ip(const lab::Namespace& ns, const std::vector<std::string>& commands);
  void Ethtool(const lab::Namespace& ns, const std::string& arguments);
  std::string Tc(const std::string& arguments) const;  // In the switch's namespace.

  // Keeps this test's daemon from being passed on.
  void SpoilDaemon() { daemon_spoilt_ = true; }

  v1::WriteResponse Write(const v1::WriteRequest& request, Caller caller = Caller()) const;
  void SetRules(const std::string& text, Caller caller = Caller()) const;

  // Both count from Start.
  lab::TierPackets Packets() const;
  std::map<std::string, uint64_t> Drops() const;  // Only the reasons that have occurred.

  std::map<uint64_t, Counts> CountsByCookie() const;
  std::vector<v1::Flow> Flows() const;
  v1::TierStatus TierStatus(const std::string& tier) const;
  // For a packet in rule text.
  v1::ExplainResponse Explain(const std::string& packet) const;
  // Waits until each host's port is up, as after a driver has reset its link.
  void AwaitLinks() const;
  // Waits until no flow is on its way to a tier.
  void AwaitPlacement() const;
  v1::PortStatus StatusOf(const std::string& port) const;

  // Sends frames from silent hosts. Returns what came out, sorted, once the switch has dealt with
  // them all and at least `expected` have arrived or its patience is at an end.
  std::vector<PortFrame> Exchange(absl::Span<const PortFrame> inputs, size_t expected) const;

  // Sends `input` as its flow's first packet, and again until `tier` has carried it. Each time,
  // exactly `expected` must come out. Returns how often it was sent.
  uint64_t ExpectCarried(const std::string& tier, const PortFrame& input,
                         std::vector<PortFrame> expected, Caller caller = Caller()) const;

 private:
  void Release();

  std::unique_ptr<Testbed> testbed_;
  Placement placement_;
  v1::GetStatusResponse at_start_;
  std::vector<const Host*> hosts_;
  std::list<Host> nic_hosts_;
  bool devices_changed_ = false;
  bool daemon_spoilt_ = false;
};

// Runs each test in each placement that its suite is instantiated with.
class PlacementTest : public SwitchTest, public testing::WithParamInterface<Placement> {
 protected:
  void SetUp() override;

  const std::string& tier() const { return GetParam().tiers.at(0); }
};

#define INSTANTIATE_PLACEMENTS(suite, placements) \
  INSTANTIATE_TEST_SUITE_P(, suite, placements, testing::PrintToStringParamName())

// Runs each test with one placement.
template <const Placement& kPlacement>
class StartedTest : public SwitchTest {
 protected:
  void SetUp() override {
    SwitchTest::SetUp();
    if (!IsSkipped()) Start(kPlacement);
  }
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_FIXTURE_H_
