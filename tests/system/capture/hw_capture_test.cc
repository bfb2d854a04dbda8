// A capture takes the flows that it wants out of the simulated NIC, and only those.

#include "tests/system/capture/capture.h"
#include "tests/system/harness/hw_fixture.h"

namespace flowtier {
namespace {

using HwCaptureTest = HwTest;

TEST_F(HwCaptureTest, MatchingFlowsLeaveForAsLongAsItRuns) {
  AddHosts(2);
  RulePerPort(2);
  for (const int port : {1, 2}) {
    for (const uint16_t each : {0, 1}) ExpectCarried("hw", {1, ToPort(each)}, {{2, ToPort(each)}});
    Capture capture(api(), host(port).port(), "udp,tp_dst=1");
    Offer(ToPort(1));
    EXPECT_THAT(capture.Take(), testing::ElementsAre(port == 1 ? In(ToPort(1)) : Out(ToPort(1))));
    EXPECT_THAT(RefusalOf(Explain("in_port=1,udp,tp_dst=1").flow(), "hw"),
                testing::HasSubstr("a capture of port " + host(port).port()));
    EXPECT_EQ(TierOf(Explain("in_port=1,udp,tp_dst=0").flow()), "hw");
  }
  ExpectCarried("hw", {1, ToPort(1)}, {{2, ToPort(1)}});
}

}  // namespace
}  // namespace flowtier
