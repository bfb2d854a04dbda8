// The fixture of the `hw` tier's tests.

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_HW_FIXTURE_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_HW_FIXTURE_H_

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/system/harness/fixture.h"
#include "tests/system/harness/simulated_nic.h"

namespace flowtier {

inline const Placement kHwAndBpf = {"HwAndBpf", {"hw", "tc-bpf"}, {v1::HOOK_AUTO}, 4, true};

class HwTest : public StartedTest<kHwAndBpf> {
 protected:
  static Frame ToPort(uint16_t port) { return BuildFrame({.dst_port = port}); }

  void RulePerPort(int ports) {
    std::string rules;
    for (int port = 0; port < ports; ++port)
      absl::StrAppend(&rules, "udp,tp_dst=", port, " actions=output:2\n");
    SetRules(rules);
  }

  // Sends a frame that must come out of port 2, and waits until its flow has found its place.
  void Offer(const Frame& frame) {
    EXPECT_EQ(Exchange({{1, frame}}, 1), (std::vector<PortFrame>{{2, frame}}));
    AwaitPlacement();
  }
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_HW_FIXTURE_H_
