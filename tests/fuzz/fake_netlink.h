// Stands in for the kernel at every netlink socket of the program that links it. No request is
// sent, and what is received is whatever has been scripted.

#ifndef FLOWTIER_TESTS_FUZZ_FAKE_NETLINK_H_
#define FLOWTIER_TESTS_FUZZ_FAKE_NETLINK_H_

#include "absl/strings/string_view.h"

namespace flowtier {

// The next read gets this datagram, with the sequence numbers of an answer to the latest request.
// Reads after that find nothing.
void ScriptNetlinkReply(absl::string_view datagram);

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_FUZZ_FAKE_NETLINK_H_
