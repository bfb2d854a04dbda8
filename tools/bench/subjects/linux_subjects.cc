// Linux's own ways to do what the edge workloads do: route, filter, and route for a tenant.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/veth.h"
#include "tools/bench/flows.h"
#include "tools/bench/subjects/bridge.h"
#include "tools/bench/subjects/subject.h"

namespace flowtier::bench {
namespace {

struct RouterNamespace final : Subject {
  explicit RouterNamespace(lab::Namespace created) : ns(std::move(created)) {}
  lab::Namespace ns;
};

absl::Status Forward(const lab::Namespace& ns) {
  RETURN_IF_ERROR(ns.SetSysctl("ipv4/conf/all/rp_filter", "0"));
  return ns.SetSysctl("ipv4/ip_forward", "1");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Subject>> StartLinuxRouter(Rig& rig) {
  RETURN_IF_ERROR(rig.AddNextHops());
  RETURN_IF_ERROR(Forward(rig.switch_ns));
  RETURN_IF_ERROR(rig.switch_ns.SetSysctl("ipv4/conf/in/rp_filter", "0"));
  std::string batch = "address add 10.0.0.2/24 dev in\n";
  for (const Prefix& route : rig.workload.prefixes) {
    absl::StrAppend(&batch, "route add ", route.Text(), " via ", NextHopAddress(route.next_hop),
                    "\n");
  }
  RETURN_IF_ERROR(
      rig.switch_ns.Output({"ip", "-batch", "-"}, {.input = batch, .timeout = absl::Minutes(5)})
          .status());
  return std::make_unique<Subject>();
}

// At the earliest hook that it has, and without counters.
absl::StatusOr<std::unique_ptr<Subject>> StartNftables(Rig& rig) {
  const auto address = [](std::string* out, const Prefix& host) { *out += Dotted(host.address); };
  const std::string script = absl::StrCat(
      "table netdev edge {\n"
      "  set blocked { type ipv4_addr; size ",
      rig.workload.prefixes.size(), "; elements = { ",
      absl::StrJoin(rig.workload.prefixes, ",", address),
      " }; }\n"
      "  chain early { type filter hook ingress device \"in\" priority 0; ip saddr @blocked drop; "
      "}\n"
      "}\n");
  const absl::Status loaded = rig.switch_ns.Output({"nft", "-f", "-"}, {.input = script}).status();
  if (!loaded.ok()) return absl::UnimplementedError(loaded.message());
  return std::make_unique<Subject>();
}

// A bridge for each subnet, and a namespace with a leg in both.
absl::StatusOr<std::unique_ptr<Subject>> StartRouterNamespace(Rig& rig) {
  ASSIGN_OR_RETURN(lab::Namespace router, lab::Namespace::Create());
  for (const auto& [port, gateway] :
       {std::pair<std::string, std::string>("in", "10.0.1.1/24"), {"out", "10.0.0.1/24"}}) {
    const std::string leg = "leg-" + port;
    RETURN_IF_ERROR(
        lab::AddVeth(rig.switch_ns, router,
                     {.port = leg, .device = port, .mac = kGatewayMac, .addresses = {gateway}}));
    RETURN_IF_ERROR(AddBridge(rig.switch_ns, "br-" + port, {port, leg}));
  }
  RETURN_IF_ERROR(Forward(router));
  return std::make_unique<RouterNamespace>(std::move(router));
}

}  // namespace flowtier::bench
