#include "offload/flower/gates.h"

#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/tc_act/tc_gact.h>

#include "datapath/base/status_macros.h"
#include "offload/flower/encode.h"
#include "offload/flower/requests.h"
#include "offload/netlink/link_monitor.h"

namespace flowtier {
namespace {

// The last comes first, so that no packet is led to a place with no way out.
std::vector<FilterList> GatesOf(int ifindex) {
  std::vector<FilterList> gates;
  for (int type = FT_FLOWER_CLASSES - 1; type >= 0; --type) {
    gates.push_back({ifindex, kTcChain, static_cast<uint16_t>(PriorityOf(type) + 1)});
  }
  gates.push_back({ifindex, 0, kEntryPriority});
  return gates;
}

std::string AddGateRequest(const FilterList& gate, const BpfPrograms& programs) {
  const bool entry = gate.chain == 0;
  return FilterRequest(
      RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_REPLACE, gate, kHookFilterHandle, "bpf",
      [&](TcMessage& message) {
        message.Nest(TCA_OPTIONS, [&] {
          message.Put(TCA_BPF_FD, entry ? programs.FlowerEntryFd() : programs.FlowerMissFd());
          message.PutText(TCA_BPF_NAME, "flowtier");
          message.Put<uint32_t>(TCA_BPF_FLAGS_GEN, TCA_CLS_FLAGS_SKIP_HW);
          if (!entry) return message.Put<uint32_t>(TCA_BPF_FLAGS, TCA_BPF_FLAG_ACT_DIRECT);
          message.Nest(TCA_BPF_ACT, [&] {
            PutAction(1, "gact", message, [&] {
              message.Put(TCA_GACT_PARMS, tc_gact{.action = TC_ACT_GOTO_CHAIN | kTcChain});
            });
          });
        });
      });
}

}  // namespace

absl::Status AddClsact(TcSocket& socket, int ifindex) {
  TcMessage message(RTM_NEWQDISC, NLM_F_CREATE | NLM_F_EXCL,
                    tcmsg{.tcm_ifindex = ifindex,
                          .tcm_handle = TC_H_MAKE(TC_H_CLSACT, 0),
                          .tcm_parent = TC_H_CLSACT});
  message.PutText(TCA_KIND, "clsact");
  const TcResult result = socket.SendOne(message.Bytes());
  return result.error == EEXIST ? absl::OkStatus() : result.AsStatus("add a clsact qdisc");
}

absl::StatusOr<bool> FlowerGates::Ensure(int ifindex, bool offloads) {
  if (tc_ || (hw_ && offloads)) RETURN_IF_ERROR(AddClsact(socket_, ifindex));
  bool added = false;
  if (!tc_) return added;
  for (const FilterList& gate : GatesOf(ifindex)) {
    if (socket_.SendOne(FilterRequest(RTM_GETTFILTER, 0, gate, kHookFilterHandle, "bpf")).error ==
        0)
      continue;
    RETURN_IF_ERROR(socket_.SendOne(AddGateRequest(gate, programs_))
                        .AsStatus(absl::StrCat("add a tc filter at chain ", gate.chain,
                                               ", priority ", gate.priority)));
    added = true;
  }
  return added;
}

absl::Status FlowerGates::TakeOver(int ifindex) {
  if (!hw_) RemoveHw(ifindex);
  if (!tc_) {
    RemoveTc(ifindex);
    return absl::OkStatus();
  }
  for (const FilterList& gate : GatesOf(ifindex)) {
    RETURN_IF_ERROR(
        socket_.SendOne(AddGateRequest(gate, programs_)).AsStatus("replace a tc filter"));
  }
  return absl::OkStatus();
}

void FlowerGates::Remove(int ifindex) {
  RemoveTc(ifindex);
  RemoveHw(ifindex);
}

void FlowerGates::RemoveTc(int ifindex) {
  std::vector<std::string> requests;
  for (const FilterList& gate : GatesOf(ifindex)) {
    requests.insert(requests.begin(),
                    FilterRequest(RTM_DELTFILTER, 0, gate, kHookFilterHandle, "bpf"));
  }
  for (int type = 0; type < FT_FLOWER_CLASSES; ++type) {
    requests.push_back(
        FilterRequest(RTM_DELTFILTER, 0, {ifindex, kTcChain, PriorityOf(type)}, 0, "flower"));
  }
  socket_.Send(requests);
}

// Chain 0 is everyone's, so its filters go one by one.
void FlowerGates::RemoveHw(int ifindex) {
  std::vector<std::string> requests;
  const FilterList hardware = {ifindex, 0, kHwPriority};
  socket_.SendOne(DumpFlowsRequest(hardware), [&](size_t, const nlmsghdr* reply) {
    const uint32_t handle = ParseFilter(reply).handle;
    if ((handle & kFlowHandleMark) != 0) requests.push_back(DeleteFlowRequest(hardware, handle));
  });
  socket_.Send(requests);
}

}  // namespace flowtier
