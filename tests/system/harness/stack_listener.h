// A UDP socket in the switch's namespace, to tell which frames reach the host's own stack.

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_STACK_LISTENER_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_STACK_LISTENER_H_

#include <cstdint>
#include <vector>

#include "tests/lab/namespace.h"
#include "tests/system/harness/must.h"
#include "tools/frames/frames.h"
#include "tools/os/posix.h"

namespace flowtier {

class StackListener {
 public:
  explicit StackListener(const lab::Namespace& ns);

  // A numbered datagram for it, to come in by `port`. As an IP broadcast from nobody, it needs no
  // address on the device.
  static Frame Datagram(int port, uint32_t number, const std::vector<VlanTag>& vlans = {});

  // The number of the next datagram.
  uint32_t Receive(Caller caller = Caller()) const;

 private:
  Descriptor socket_;
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_STACK_LISTENER_H_
