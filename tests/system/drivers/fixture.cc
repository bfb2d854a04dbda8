#include "tests/system/drivers/fixture.h"

#include "tests/lab/ping.h"
#include "tests/system/harness/wires.h"
#include "tools/os/posix.h"

namespace flowtier {

void DriverTest::SetUp() {
  if (WireKinds().size() < 2) GTEST_SKIP() << "needs `./dev vm --wires KIND,KIND`";
  PlacementTest::SetUp();
}

// A warning taints the kernel. After an oops, the guest would have stopped.
void DriverTest::TearDown() {
  PlacementTest::TearDown();
  if (IsSkipped()) return;
  EXPECT_EQ(Must(os::ReadFile("/proc/sys/kernel/tainted")), "0\n")
      << Must(os::RunCommand({"dmesg", "--level=crit,err,warn"})).out;
}

void DriverTest::Connect(const HostOptions& options) {
  AddHosts(2, options);
  SetRules(kCrossed);
  ExpectXdpHooks();
}

void DriverTest::ExpectXdpHooks() const {
  for (const int number : {1, 2}) {
    const v1::PortStatus status = StatusOf(host(number).port());
    EXPECT_EQ(status.hook(), v1::HOOK_XDP) << status.DebugString();
    EXPECT_EQ(status.mode(), GetParam().zero_copy ? "zero-copy" : "driver") << status.DebugString();
  }
}

v1::WriteRequest DriverTest::PortWithHook(int number, v1::Hook hook) const {
  return Batch({Upsert(
      PortOf(host(number).port(), {.number = static_cast<uint32_t>(number),
                                   .hook = hook,
                                   .zero_copy = GetParam().zero_copy && hook != v1::HOOK_TC}))});
}

void DriverTest::AwaitPing() const {
  AwaitLinks();
  Eventually("host 2 answers", [&] {
    return lab::Ping(host(1).ns(), "10.0.0.2", {.timeout = absl::Seconds(1)}).ok();
  });
}

}  // namespace flowtier
