#include "offload/netlink/qdiscs.h"

#include <linux/gen_stats.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/tc_act/tc_mirred.h>

#include <algorithm>
#include <map>
#include <vector>

#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

constexpr uint32_t kHtb = 1 << 16;
constexpr uint32_t kAllQueues = kHtb | 0xfffe;  // The parent class.
// Every class has a quantum, so the setting that would give one is free to say whose qdisc it is.
constexpr uint32_t kOwnRateToQuantum = 0xf7;
constexpr uint64_t kBytesInKilobit = 125;
constexpr uint64_t kTicksInSecond = 1'000'000'000 / 64;
constexpr uint32_t kNoLimitKbps = 1'000'000'000;

struct RootQdisc {
  bool own = false;
  uint64_t drops = 0;
  uint64_t tbf_rate = 0;  // Bytes a second.
};

RootQdisc ReadRootQdisc(Links& links, int ifindex) {
  RootQdisc root;
  const auto read = [&](nlmsghdr* message) {
    const NetlinkReply<tcmsg> reply(message);
    const std::string kind = TextOf(reply.Find(TCA_KIND));
    nlattr* const options = reply.Find(TCA_OPTIONS);
    root.drops =
        ValueOr(FindNested(reply.Find(TCA_STATS2), TCA_STATS_QUEUE), gnet_stats_queue{}).drops;
    if (kind == "htb") {
      root.own = ValueOr(FindNested(options, TCA_HTB_INIT), tc_htb_glob{}).rate2quantum ==
                 kOwnRateToQuantum;
    } else if (kind == "tbf") {
      const auto tbf = ValueOr(FindNested(options, TCA_TBF_PARMS), tc_tbf_qopt{});
      root.tbf_rate = ValueOr<uint64_t>(FindNested(options, TCA_TBF_RATE64), tbf.rate.rate);
    }
  };
  const tcmsg qdisc = {.tcm_ifindex = ifindex, .tcm_parent = TC_H_ROOT};
  links.Route().Request({RTM_GETQDISC, NLM_F_ECHO, qdisc}, "read a qdisc", read).IgnoreError();
  return root;
}

absl::Status DeleteRootQdisc(Links& links, int ifindex) {
  return links.Route().Request(
      {RTM_DELQDISC, 0, tcmsg{.tcm_ifindex = ifindex, .tcm_parent = TC_H_ROOT}}, "remove a qdisc");
}

// The kernel can neither change an HTB, nor replace a qdisc by one with its handle.
absl::Status AddHtb(Links& links, int ifindex) {
  DeleteRootQdisc(links, ifindex).IgnoreError();
  NetlinkMessage add(RTM_NEWQDISC, NLM_F_CREATE | NLM_F_REPLACE,
                     tcmsg{.tcm_ifindex = ifindex, .tcm_handle = kHtb, .tcm_parent = TC_H_ROOT});
  add.Put(TCA_KIND, std::string("htb"));
  add.Nest(TCA_OPTIONS, [&] {
    add.Put(TCA_HTB_INIT, tc_htb_glob{.version = TC_HTB_PROTOVER,
                                      .rate2quantum = kOwnRateToQuantum,
                                      .defcls = TC_H_MIN(ft_queue_priority(0))});
  });
  return links.Route().Request(add, "add an HTB qdisc");
}

absl::Status SetClass(Links& links, const Link& link, uint32_t handle,
                      const Shaping::Queue& queue) {
  constexpr uint64_t kLeastRate = 1500;
  const uint32_t frame = link.mtu + 18;
  const uint64_t rate = std::max(queue.min_kbps * kBytesInKilobit, kLeastRate);
  const uint64_t ceiling = queue.max_kbps * kBytesInKilobit;
  const auto spec = [](uint64_t bytes) {
    return tc_ratespec{.linklayer = TC_LINKLAYER_ETHERNET,
                       .rate = static_cast<uint32_t>(std::min<uint64_t>(bytes, UINT32_MAX))};
  };
  const auto ticks = [&](uint64_t bytes) {
    const uint64_t burst =
        queue.burst_kilobits != 0 ? queue.burst_kilobits * kBytesInKilobit : bytes / 100;
    return static_cast<uint32_t>(
        std::min<uint64_t>(std::max<uint64_t>(burst, frame) * kTicksInSecond / bytes, UINT32_MAX));
  };
  NetlinkMessage set(RTM_NEWTCLASS, NLM_F_CREATE,
                     tcmsg{.tcm_ifindex = link.ifindex,
                           .tcm_handle = handle,
                           .tcm_parent = handle == kAllQueues ? kHtb : kAllQueues});
  set.Put(TCA_KIND, std::string("htb"));
  set.Nest(TCA_OPTIONS, [&] {
    set.Put(TCA_HTB_PARMS, tc_htb_opt{.rate = spec(rate),
                                      .ceil = spec(ceiling),
                                      .buffer = ticks(rate),
                                      .cbuffer = ticks(ceiling),
                                      .quantum = frame,
                                      .prio = queue.priority});
    set.Put(TCA_HTB_RATE64, rate);
    set.Put(TCA_HTB_CEIL64, ceiling);
  });
  return links.Route().Request(set, "set an HTB class");
}

// HTB's own holds a thousand buffers of up to 64 KB, which at a low rate would take a minute.
absl::Status SetQueueLength(Links& links, int ifindex, uint32_t parent, uint64_t kbps) {
  const uint64_t in_50_ms = kbps * kBytesInKilobit / 20;
  NetlinkMessage set(RTM_NEWQDISC, NLM_F_CREATE | NLM_F_REPLACE,
                     tcmsg{.tcm_ifindex = ifindex, .tcm_parent = parent});
  set.Put(TCA_KIND, std::string("bfifo"));
  set.Put(TCA_OPTIONS,
          tc_fifo_qopt{static_cast<uint32_t>(std::clamp<uint64_t>(in_50_ms, 192 << 10, 32 << 20))});
  return links.Route().Request(set, "set a queue's length");
}

}  // namespace

bool IsShaped(const Link& link) {
  return link.qdisc == "htb" || link.qdisc == "tbf" || link.qdisc == "hfsc" || link.qdisc == "cake";
}

absl::Status SetShaping(Links& links, const Link& link, const Shaping& shaping) {
  if (!ReadRootQdisc(links, link.ifindex).own) RETURN_IF_ERROR(AddHtb(links, link.ifindex));
  const uint32_t most = shaping.max_kbps != 0 ? shaping.max_kbps : kNoLimitKbps;
  RETURN_IF_ERROR(SetClass(links, link, kAllQueues, {.min_kbps = most, .max_kbps = most}));
  std::map<uint32_t, Shaping::Queue> classes = {{ft_queue_priority(0), {}}};
  for (const Shaping::Queue& queue : shaping.queues) classes[ft_queue_priority(queue.id)] = queue;
  for (auto& [handle, queue] : classes) {
    if (queue.max_kbps == 0 || queue.max_kbps > most) queue.max_kbps = most;
    RETURN_IF_ERROR(SetClass(links, link, handle, queue));
    RETURN_IF_ERROR(SetQueueLength(links, link.ifindex, handle, queue.max_kbps));
  }

  std::vector<uint32_t> unwanted;
  const auto note = [&](nlmsghdr* message) {
    const uint32_t handle = NetlinkReply<tcmsg>(message).GetHeader().tcm_handle;
    if (TC_H_MAJ(handle) == kHtb && handle != kAllQueues && !classes.contains(handle))
      unwanted.push_back(handle);
  };
  RETURN_IF_ERROR(links.Route().Request(
      {RTM_GETTCLASS, NLM_F_DUMP, tcmsg{.tcm_ifindex = link.ifindex}}, "list HTB's classes", note));
  for (const uint32_t handle : unwanted) {
    const tcmsg gone = {.tcm_ifindex = link.ifindex, .tcm_handle = handle};
    RETURN_IF_ERROR(links.Route().Request({RTM_DELTCLASS, 0, gone}, "remove an HTB class"));
  }
  return absl::OkStatus();
}

absl::Status RemoveShaping(Links& links, const Link& link) {
  if (link.qdisc != "htb" || !ReadRootQdisc(links, link.ifindex).own) return absl::OkStatus();
  return DeleteRootQdisc(links, link.ifindex);
}

uint64_t CountQdiscDrops(Links& links, const Link& link) {
  return ReadRootQdisc(links, link.ifindex).drops;
}

Policing FindIngressShaping(Links& links, const Link& link) {
  int target = 0;
  const auto find_redirect = [&](nlmsghdr* message) {
    const NetlinkReply<tcmsg> reply(message);
    if (TextOf(reply.Find(TCA_KIND)) != "u32") return;
    nlattr* const first = FindNested(FindNested(reply.Find(TCA_OPTIONS), TCA_U32_ACT), 1);
    if (TextOf(FindNested(first, TCA_ACT_KIND)) != "mirred") return;
    const auto mirred =
        ValueOr(FindNested(FindNested(first, TCA_ACT_OPTIONS), TCA_MIRRED_PARMS), tc_mirred{});
    if (mirred.eaction == TCA_EGRESS_REDIR) target = static_cast<int>(mirred.ifindex);
  };
  const tcmsg filters = {.tcm_ifindex = link.ifindex,
                         .tcm_parent = TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS)};
  NetlinkMessage list(RTM_GETTFILTER, NLM_F_DUMP, filters);
  list.Put(TCA_CHAIN, uint32_t{0});
  links.Route().Request(list, "list tc filters", find_redirect).IgnoreError();
  if (target == 0 || links.Get(target).value_or(Link()).kind != "ifb") return {};
  const RootQdisc root = ReadRootQdisc(links, target);
  const uint64_t kbps =
      std::min<uint64_t>((root.tbf_rate + kBytesInKilobit - 1) / kBytesInKilobit, UINT32_MAX);
  // Runtimes ask for bursts of minutes, or for less than a buffer. A meter's own is a second.
  return {.kbps = static_cast<uint32_t>(kbps)};
}

}  // namespace flowtier
