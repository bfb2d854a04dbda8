// Linux's own ways to do what the workloads do: route, filter, translate, and route for a tenant.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/veth.h"
#include "tools/bench/flows.h"
#include "tools/bench/subjects/bridge.h"
#include "tools/bench/subjects/kernel_conntrack.h"
#include "tools/bench/subjects/subject.h"

namespace flowtier::bench {
namespace {

struct RouterNamespace final : Subject {
  explicit RouterNamespace(lab::Namespace created) : ns(std::move(created)) {}
  lab::Namespace ns;
};

class StatefulRouter final : public Subject {
 public:
  explicit StatefulRouter(const lab::Namespace& ns) : ns_(ns) {}

  absl::StatusOr<uint64_t> Connections() override { return CountKernelConnections(ns_); }
  absl::Status FlushConnections() override { return FlushKernelConnections(ns_); }

 private:
  const lab::Namespace& ns_;
};

absl::Status Forward(const lab::Namespace& ns) {
  RETURN_IF_ERROR(ns.SetSysctl("ipv4/conf/all/rp_filter", "0"));
  return ns.SetSysctl("ipv4/ip_forward", "1");
}

absl::Status LoadNftables(const lab::Namespace& ns, const std::string& script) {
  const absl::Status loaded = ns.Output({"nft", "-f", "-"}, {.input = script}).status();
  return loaded.ok() ? loaded : absl::UnimplementedError(loaded.message());
}

// Gives both ports the MAC address that frames are sent to, and routes to either side.
absl::Status AddRoutes(const Rig& rig) {
  const char* mac = rig.scenario.HasHosts() ? kGatewayMac : kReceiverMac;
  RETURN_IF_ERROR(rig.switch_ns.Ip(
      {absl::StrCat("link set in address ", mac), absl::StrCat("link set out address ", mac),
       "address add 10.0.1.1/24 dev in",
       absl::StrCat("neighbour add 10.0.1.2 dev in lladdr ", kSenderMac)}));
  if (rig.scenario.HasHosts()) {
    return rig.switch_ns.Ip(
        {absl::StrCat("address add ", kHostsNatAddress, "/24 dev out"),
         absl::StrCat("neighbour add ", Rig::kReceiverAddress, " dev out lladdr ", kReceiverMac)});
  }
  RETURN_IF_ERROR(rig.AddNextHops());
  return rig.switch_ns.Ip({absl::StrCat("route add ", Source(0), "/9 via 10.0.1.2"),
                           "route add default via " + NextHopAddress(0)});
}

absl::StatusOr<std::unique_ptr<Subject>> StartStatefulRouter(Rig& rig) {
  RETURN_IF_ERROR(LoadNftables(rig.switch_ns, rig.workload.nftables));
  RETURN_IF_ERROR(CheckKernelTracks(rig.switch_ns, rig.workload.connections));
  RETURN_IF_ERROR(AddRoutes(rig));
  RETURN_IF_ERROR(Forward(rig.switch_ns));
  for (const std::string& port : rig.ports) {
    RETURN_IF_ERROR(rig.switch_ns.SetSysctl("ipv4/conf/" + port + "/rp_filter", "0"));
  }
  return std::make_unique<StatefulRouter>(rig.switch_ns);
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

absl::StatusOr<std::unique_ptr<Subject>> StartNftables(Rig& rig) {
  if (rig.scenario.IsStateful()) return StartStatefulRouter(rig);
  // A blocklist, at the earliest hook that it has, and without counters.
  const bool ipv6 = rig.scenario.layer == Layer::kIpv6;
  std::string sets;
  std::string rules;
  const auto add = [&](const char* verdict, const std::vector<Prefix>& hosts) {
    if (hosts.empty()) return;
    const auto address = [&](std::string* out, const Prefix& host) { *out += host.Host(ipv6); };
    absl::StrAppendFormat(&sets, "set to_%s { type %s_addr; size %d; elements = { %s }; }\n",
                          verdict, ipv6 ? "ipv6" : "ipv4", hosts.size(),
                          absl::StrJoin(hosts, ",", address));
    absl::StrAppendFormat(&rules, "%s saddr @to_%s %s; ", ipv6 ? "ip6" : "ip", verdict, verdict);
  };
  add("accept", rig.workload.exceptions);
  add("drop", rig.workload.prefixes);
  const std::string script = absl::StrCat(
      "table netdev edge {\n", sets,
      "chain early { type filter hook ingress device \"in\" priority 0; ", rules, "}\n}\n");
  RETURN_IF_ERROR(LoadNftables(rig.switch_ns, script));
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
