// A daemon in a namespace of its own, and the hosts that are wired to that namespace.
//
// Under emulation a daemon takes seconds to start and a host most of a second, so tests pass both
// on to each other. For the test's own thread only.

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_TESTBED_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_TESTBED_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/lab/daemon.h"
#include "tests/lab/namespace.h"
#include "tests/lab/veth.h"
#include "tests/system/harness/traffic.h"
#include "tools/client/client.h"

namespace flowtier {

using Flags = std::vector<std::string>;

// A daemon with another BPF layout, for a test that has it as data.
inline constexpr char kOtherRelease[] = "tests/upgrade/other_flowtierd";

// Host N has this address, and the switch's end of its veth has PortMac(N).
std::string HostMac(int number);
std::string PortMac(int number);

struct HostKind {
  int number = 1;
  lab::Offloads offloads = lab::Offloads::kDefault;
  bool ip = false;  // Whether it has 10.0.0.N/24 and fd00::N/64. Without them it is silent.
  int mtu = 1500;
  int queues = 1;

  friend auto operator<=>(const HostKind&, const HostKind&) = default;
};

class Testbed {
 public:
  // One whose daemon has these flags, and no ports or rules.
  static std::unique_ptr<Testbed> Borrow(const Flags& flags);

  // Empties the daemon and keeps it for the next test. One that is not given back just ends.
  static void GiveBack(std::unique_ptr<Testbed> testbed);

  explicit Testbed(const Flags& flags);

  const lab::Namespace& ns() const { return ns_; }
  lab::Daemon& daemon() { return daemon_; }
  const Client& api() const { return api_; }

  // Starts a daemon that has been stopped.
  void Restart();

  // A host of this kind, with nothing waiting to be received.
  const Host& GetHost(const HostKind& kind);

  // Deletes a host whose devices are no longer as they were made.
  void Discard(const Host& host);

 private:
  Flags flags_;
  lab::Namespace ns_;
  lab::Daemon daemon_;
  Client api_;
  std::map<HostKind, Host> hosts_;
  int hosts_made_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_TESTBED_H_
