#include "tests/system/conntrack/linux_tracker.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tests/system/harness/testbed.h"

namespace flowtier {
namespace {

// The numbers are indices of kVerdicts.
constexpr char kNftVerdicts[] = R"(
  table $0 verdicts {
    chain forward {
      type filter hook forward priority 0
      ct state new $0 dscp set 1
      ct state established ct direction original $0 dscp set 2
      ct state established ct direction reply $0 dscp set 3
      ct state related ct direction original $0 dscp set 4
      ct state related ct direction reply $0 dscp set 5
      ct state invalid $0 dscp set 6
    }
    # The router sends nothing of its own, such as reports of its multicast groups.
    chain output {
      type filter hook output priority 0; policy drop
    }
  }
)";

}  // namespace

LinuxTracker::LinuxTracker()
    : router_(Must(lab::Namespace::Create())),
      client_(router_, {.port = "p1", .port_mac = PortMac(1), .mac = HostMac(1)}),
      server_(router_, {.port = "p2", .port_mac = PortMac(2), .mac = HostMac(2)}) {
  for (const int n : {1, 2}) {
    Must(router_.Ip({
        absl::Substitute("neighbour add 10.$0.255.254 dev p$0 lladdr $1", n, HostMac(n)),
        absl::Substitute("route add 10.$0.0.0/16 via 10.$0.255.254 dev p$0 onlink", n),
        absl::Substitute("neighbour add fe80::1 dev p$0 lladdr $1", n, HostMac(n)),
        absl::Substitute("route add fd00:$0::/32 via fe80::1 dev p$0", n),
    }));
  }
  Must(router_.Output({"nft", "-f", "-"},
                      {.input = absl::StrCat(absl::Substitute(kNftVerdicts, "ip"),
                                             absl::Substitute(kNftVerdicts, "ip6"))}));
  Must(router_.SetSysctl("ipv4/ip_forward", "1"));
  Must(router_.SetSysctl("ipv6/conf/all/forwarding", "1"));
}

}  // namespace flowtier
