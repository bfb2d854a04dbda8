#include "tools/cni/masquerade.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "datapath/base/status_macros.h"
#include "tools/os/posix.h"
#include "tools/os/process.h"

namespace flowtier::cni {
namespace {

// nft applies a script as one transaction, so the chain is never seen empty.
constexpr char kMasqueradeScript[] = R"(
add table $0
add set $0 subnets4 { type ipv4_addr; flags interval; auto-merge; }
add set $0 subnets6 { type ipv6_addr; flags interval; auto-merge; }
add chain $0 postrouting { type nat hook postrouting priority srcnat; }
flush chain $0 postrouting
add rule $0 postrouting ip saddr @subnets4 ip daddr != @subnets4 ip daddr != 224.0.0.0/4 masquerade
add rule $0 postrouting ip6 saddr @subnets6 ip6 daddr != @subnets6 ip6 daddr != ff00::/8 masquerade
)";

// Writing it resets each device's own setting, so it is left alone if it is on.
absl::Status EnableForwarding(bool ipv4) {
  const std::string path =
      ipv4 ? "/proc/sys/net/ipv4/ip_forward" : "/proc/sys/net/ipv6/conf/all/forwarding";
  ASSIGN_OR_RETURN(const std::string value, os::ReadFile(path));
  return value == "0\n" ? os::WriteFile(path, "1") : absl::OkStatus();
}

}  // namespace

absl::Status Masquerade(const std::string& network, const Addressing& addressing) {
  const std::string table = "inet flowtier-" + network;
  std::string script = absl::Substitute(kMasqueradeScript, table);
  for (const Prefix& own : addressing.addresses) {
    absl::StrAppend(&script, "add element ", table, " subnets", own.address.IsIpv4() ? 4 : 6, " { ",
                    own.Subnet(), " }\n");
  }
  const absl::StatusOr<os::CommandResult> result =
      os::RunCommand({"nft", "-f", "-"}, {.input = script});
  if (!result.ok())
    return Error(Code::kOther, absl::StrCat("ipMasq needs nft: ", result.status().message()));
  if (result->exit_status != 0) return Error(Code::kOther, "ipMasq: nft: " + result->err);
  for (const Prefix& own : addressing.addresses)
    RETURN_IF_ERROR(EnableForwarding(own.address.IsIpv4()));
  return absl::OkStatus();
}

}  // namespace flowtier::cni
