// Scripts: conversations between a client and a server, one packet a line, each with the verdict
// that a connection tracker must give it.
//
//   > S seq=0 wscale=7       new
//   < SA seq=0 ack=1         est+rpl
//   > S seq=5000             inv linux=est
//
// A line begins with `>` for the client's packet or `<` for the server's, and then says what it is:
//
//   letters of FSRPAUEC, or -   TCP with those flags
//   udp, sctp, other            `other` is a protocol that neither tracker knows
//   echo, echo-reply            ICMP or ICMPv6
//   unreachable, too-big, expired
//                               an ICMP error about the packet of step `about=N`, counted from 1
//
// `seq` and `ack` count from each end's initial sequence number, and are zero on the wire if left
// out. `len` is the payload's length, `win` the window field (by default 1000), `id` the ICMP
// identifier, and `port` the client's port. `sack=N` acknowledges the byte before N selectively.
// `sack-ok` offers that, and `corrupt` spoils the checksum. An `unsent` packet is only there to be
// quoted, and `after=MS` waits before sending. `linux=` is Linux's verdict where it differs.

#ifndef FLOWTIER_TESTS_SYSTEM_CONNTRACK_SCRIPT_H_
#define FLOWTIER_TESTS_SYSTEM_CONNTRACK_SCRIPT_H_

#include <array>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "tools/frames/frames.h"

namespace flowtier {

// A tracker under test writes the index of its verdict into the packet's DSCP.
inline constexpr std::array kVerdicts = {"none", "new", "est", "est+rpl", "rel", "rel+rpl", "inv"};

struct Step {
  std::string line;
  bool from_client = true;
  Frame frame;
  absl::Duration delay;
  bool is_icmp_error = false;
  std::string verdict;  // Empty if the script does not say.
  std::string linux_verdict;
};

// Each call gives the client an address of its own, in 10.1.0.0/16 or fd00:1::/32, so that a script
// meets no connection of an earlier one. The server is in 10.2.0.0/16 or fd00:2::/32. Initial
// sequence numbers differ too, and some are about to wrap.
std::vector<Step> Instantiate(const std::string& script, bool ipv6);

// The verdict in a frame's DSCP.
std::string VerdictIn(const Frame& frame);

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_CONNTRACK_SCRIPT_H_
