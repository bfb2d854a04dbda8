#include "tools/bench/subjects/bridge.h"

#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"

namespace flowtier::bench {

absl::Status AddBridge(const lab::Namespace& ns, const std::string& name,
                       const std::vector<std::string>& ports) {
  std::vector<std::string> commands = {"link add name " + name + " type bridge mcast_snooping 0",
                                       "link set " + name + " addrgenmode none",
                                       "link set " + name + " up"};
  for (const std::string& port : ports)
    commands.push_back(absl::StrCat("link set dev ", port, " master ", name));
  if (const absl::Status made = ns.Ip(commands); !made.ok()) {
    return absl::UnimplementedError(made.message());
  }
  // Where br_netfilter is loaded, every bridged packet would also pass the IP firewall's hooks.
  for (const char* tables : {"iptables", "ip6tables", "arptables"}) {
    const absl::Status status = ns.SetSysctl(absl::StrCat("bridge/bridge-nf-call-", tables), "0");
    if (!absl::IsNotFound(status)) RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

}  // namespace flowtier::bench
