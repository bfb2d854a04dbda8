// The fixture of the tests of real drivers, which need a guest with two or more `--wires`.

#ifndef FLOWTIER_TESTS_SYSTEM_DRIVERS_FIXTURE_H_
#define FLOWTIER_TESTS_SYSTEM_DRIVERS_FIXTURE_H_

#include <string>

#include "tests/system/harness/fixture.h"

namespace flowtier {

inline const Placement kZeroCopy = {
    .name = "ZeroCopy", .hooks = {v1::HOOK_AUTO}, .ahead = true, .zero_copy = true};
inline const Placement kZeroCopyInUser = {
    .name = "ZeroCopyInUser", .tiers = {"user"}, .hooks = {v1::HOOK_AUTO}, .zero_copy = true};

// Hosts 1 and 2 are on the wires, and their ports are crossed. A test fails if the kernel warns.
class DriverTest : public PlacementTest {
 protected:
  static constexpr char kCrossed[] = "in_port=1 actions=output:2\nin_port=2 actions=output:1\n";

  void SetUp() override;
  void TearDown() override;

  void Connect(const HostOptions& options);

  // Both ports have the XDP hook, in the placement's mode.
  void ExpectXdpHooks() const;

  // A write that makes the port of this host what the placement has, but for the hook.
  v1::WriteRequest PortWithHook(int number, v1::Hook hook) const;

  // Pings host 2 from host 1 until it answers, since a link that has just come up may lose some.
  void AwaitPing() const;
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_DRIVERS_FIXTURE_H_
