// Devices that lie on top of others: bonds and VLANs.

#include <string>

#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;

using StackedDeviceTest = StartedTest<kXdpHooks>;

TEST_F(StackedDeviceTest, BondIsRefusedTheXdpHookAndWorksWithTheDefault) {
  AddHosts(1);
  const std::string& member = PlugHost().port();
  Ip(switch_ns(), {"link add bond0 type bond mode 802.3ad"});
  Ip(switch_ns(), {"link set dev bond0 addrgenmode none", "link set " + member + " down",
                   "link set " + member + " master bond0", "link set bond0 up"});
  const auto refusal = [&](const std::string& device, v1::Hook hook) {
    return api().Write(Batch({Insert(PortOf(device, {.hook = hook}))})).status();
  };
  EXPECT_THAT(refusal("bond0", v1::HOOK_XDP).message(), HasSubstr("use --hook tc"));
  EXPECT_THAT(refusal(member, v1::HOOK_AUTO).message(), HasSubstr("member of bond0"));

  EXPECT_EQ(AddPort("bond0", {.number = 2}).hook(), v1::HOOK_TC);
  SetRules("in_port=2,udp actions=output:1");
  Eventually("a frame has crossed the bond", [&] {
    host(2).Send(BuildFrame({}));
    return !host(1).Drain().empty();
  });
  Write(Batch({Delete(PortOf("bond0"))}));
  Ip(switch_ns(), {"link delete bond0"});
}

TEST_F(StackedDeviceTest, DeviceUnderAVlanWithTheHostsAddressIsRefused) {
  const std::string& device = PlugHost().port();
  Ip(switch_ns(), {"link add v5 link " + device + " type vlan id 5"});
  Ip(switch_ns(), {"address add 10.0.5.1/24 dev v5"});
  EXPECT_THAT(api().Write(Batch({Insert(PortOf(device))})).status().message(),
              HasSubstr("10.0.5.1 on v5"));
}

}  // namespace
}  // namespace flowtier
