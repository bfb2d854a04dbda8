#include "offload/flower/probe.h"

#include <sched.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/rtnetlink.h>

#include <thread>

#include "datapath/base/status_macros.h"
#include "offload/flower/gates.h"
#include "offload/flower/requests.h"

namespace flowtier {
namespace {

constexpr int kLoopback = 1;
constexpr uint32_t kHandle = 1;

// It matches on everything, and needs pedit, csum, vlan and mirred.
Flow DemandingFlow() {
  Flow flow = {.mask = std::make_shared<FlowKey>(~FlowKey())};
  flow.key.vlan_tci[0] = flow.key.vlan_tci[1] = htons(FT_VLAN_PRESENT | 1);
  flow.key.eth_type = htons(ETH_P_IP);
  flow.key.ip_proto = IPPROTO_TCP;
  const Edit edit = {.mask = Describe(Field::kIpTtl).Mask(), .vlan_pops = 1};
  flow.verdict.steps.push_back(
      {.target = Step::Target::kPort, .edit = std::make_shared<Edit>(edit)});
  return flow;
}

absl::Status Missing(absl::string_view what, const absl::Status& cause) {
  return absl::UnimplementedError(absl::StrCat("this kernel lacks ", what, ": ", cause.message()));
}

absl::Status ProbeHere() {
  ASSIGN_OR_RETURN(TcSocket socket, TcSocket::Open());
  RETURN_IF_ERROR(AddClsact(socket, kLoopback));
  const FilterList list = {kLoopback, kTcChain, PriorityOf(0)};
  const std::string empty =
      FilterRequest(RTM_NEWTFILTER, NLM_F_CREATE, {kLoopback, 0, 1}, 0, "flower",
                    [](TcMessage& message) { message.Nest(TCA_OPTIONS, [] {}); });
  absl::Status status = socket.SendOne(empty).AsStatus("add a filter");
  if (!status.ok()) return Missing("tc flower (CONFIG_NET_CLS_FLOWER)", status);

  const std::string request =
      AddFlowRequest(DemandingFlow(), {{PortId{}, {.ifindex = kLoopback}}}, list, kHandle);
  status = socket.SendOne(AddCountersRequest({kHandle}, 0)).AsStatus("add an action");
  status.Update(socket.SendOne(request).AsStatus("add a filter"));
  if (!status.ok())
    return Missing("one of the tc actions gact, mirred, pedit, csum and vlan", status);

  const auto options = [](const void* message) {
    return Attributes(static_cast<const nlmsghdr*>(message), sizeof(tcmsg))[TCA_OPTIONS];
  };
  const auto compare = [&](size_t, const nlmsghdr* reply) {
    options(request.data()).ForEach([&](uint16_t type, Attributes) {
      if (!options(reply)[type])
        status =
            absl::UnimplementedError(absl::StrCat("this kernel's flower ignores attribute ", type));
    });
  };
  RETURN_IF_ERROR(socket.SendOne(FilterRequest(RTM_GETTFILTER, 0, list, kHandle, "flower"), compare)
                      .AsStatus("read a filter back"));
  return status;
}

}  // namespace

absl::Status ProbeFlower() {
  absl::Status status;
  std::thread([&] {
    status = unshare(CLONE_NEWNET) == 0
                 ? ProbeHere()
                 : SystemError("make a namespace in which to probe for tc flower");
  }).join();
  return status;
}

}  // namespace flowtier
