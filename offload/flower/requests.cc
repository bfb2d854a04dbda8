#include "offload/flower/requests.h"

#include <linux/gen_stats.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/tc_act/tc_gact.h>

#include "absl/strings/match.h"
#include "offload/flower/encode.h"

namespace flowtier {
namespace {

constexpr nla_bitfield32 Bits(uint32_t bits) { return {bits, bits}; }

std::string CounterRequest(uint16_t type, uint16_t flags, uint32_t index) {
  TcMessage message(type, flags, tcamsg{});
  message.Nest(TCA_ACT_TAB, [&] {
    message.Nest(1, [&] {
      message.PutText(TCA_ACT_KIND, "gact");
      if (index != 0) message.Put(TCA_ACT_INDEX, index);
    });
  });
  if (index == 0)
    message.Put(TCA_ROOT_FLAGS, Bits(TCA_ACT_FLAG_LARGE_DUMP_ON | TCA_ACT_FLAG_TERSE_DUMP));
  return message.Bytes();
}

// A tunnel device has no offload of its own: NICs hear of its filters through an indirect block,
// and the kernel rejects skip_sw there. Without that, it passes on a driver's words only if asked.
// No packet meets the filter's copy in software, because the device's BPF program takes each one or
// sends it to the `tc` chain.
uint32_t FlagsFor(const PortState& ingress, bool hardware) {
  if (!hardware) return TCA_CLS_FLAGS_SKIP_HW;
  return ingress.tunnel ? TCA_CLS_FLAGS_VERBOSE : TCA_CLS_FLAGS_SKIP_SW;
}

// Lists of actions count from 0 or 1, depending on who asked.
Attributes FirstOf(Attributes actions) { return actions[0] ? actions[0] : actions[1]; }

// The first that can hold a NIC's counts, which tunnel_key cannot.
Attributes CountingAction(Attributes actions) {
  Attributes found;
  actions.ForEach([&](uint16_t, Attributes action) {
    if (!found && !absl::StartsWith(action[TCA_ACT_KIND].Bytes(), "tunnel_key")) found = action;
  });
  return found;
}

Counts CountsOf(Attributes action) {
  Counts counts;
  uint16_t previous = 0;
  action[TCA_ACT_STATS].ForEach([&](uint16_t type, Attributes payload) {
    if (type == TCA_STATS_BASIC)
      counts = {payload.As<gnet_stats_basic>().packets, payload.As<gnet_stats_basic>().bytes};
    // It follows the 32-bit count that has overflowed, which may be the hardware's share.
    if (type == TCA_STATS_PKT64 && previous == TCA_STATS_BASIC)
      counts.packets = payload.As<uint64_t>();
    if (type != TCA_STATS_PAD) previous = type;
  });
  return counts;
}

}  // namespace

std::string FilterRequest(uint16_t type, uint16_t flags, const FilterList& list, uint32_t handle,
                          const char* kind, absl::FunctionRef<void(TcMessage&)> fill) {
  TcMessage message(type, flags,
                    tcmsg{.tcm_ifindex = list.ifindex,
                          .tcm_handle = handle,
                          .tcm_parent = TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS),
                          .tcm_info = TC_H_MAKE(uint32_t{list.priority} << 16, htons(ETH_P_ALL))});
  message.PutText(TCA_KIND, kind);
  message.Put(TCA_CHAIN, list.chain);
  fill(message);
  return message.Bytes();
}

std::string AddFlowRequest(const Flow& flow, const PortStates& ports, const FilterList& list,
                           uint32_t handle) {
  const bool hardware = list.Hardware();
  const uint16_t flags = NLM_F_CREATE | NLM_F_EXCL | (hardware ? NLM_F_ECHO : 0);
  return FilterRequest(RTM_NEWTFILTER, flags, list, handle, "flower", [&](TcMessage& message) {
    message.Nest(TCA_OPTIONS, [&] {
      message.Put(TCA_FLOWER_FLAGS, FlagsFor(ports.at(flow.InPort()), hardware));
      PutMatch(flow, ports, hardware, message);
      PutActions(flow, ports, hardware ? 0 : handle, message);
    });
  });
}

std::string DeleteFlowRequest(const FilterList& list, uint32_t handle) {
  return FilterRequest(RTM_DELTFILTER, NLM_F_ECHO, list, handle, "flower");
}

std::string DumpFlowsRequest(const FilterList& list) {
  return FilterRequest(RTM_GETTFILTER, NLM_F_DUMP, list, 0, "flower", [&](TcMessage& message) {
    message.Put(TCA_DUMP_FLAGS, Bits(TCA_DUMP_FLAGS_TERSE));
  });
}

std::string AddCountersRequest(absl::Span<const uint32_t> indices, uint64_t owner) {
  TcMessage message(RTM_NEWACTION, NLM_F_CREATE | NLM_F_EXCL, tcamsg{});
  message.Nest(TCA_ACT_TAB, [&] {
    int position = 0;
    for (const uint32_t index : indices) {
      message.Nest(++position, [&] {
        message.PutText(TCA_ACT_KIND, "gact");
        // The kernel binds an action only to a filter with the same skip flag.
        message.Put(TCA_ACT_FLAGS, Bits(TCA_ACT_FLAGS_SKIP_HW | TCA_ACT_FLAGS_NO_PERCPU_STATS));
        message.Put(TCA_ACT_COOKIE, owner);
        message.Nest(TCA_ACT_OPTIONS, [&] {
          message.Put(TCA_GACT_PARMS, tc_gact{.index = index, .action = TC_ACT_PIPE});
        });
      });
    }
  });
  return message.Bytes();
}

std::string GetCounterRequest(uint32_t index) { return CounterRequest(RTM_GETACTION, 0, index); }

std::string DeleteCounterRequest(uint32_t index) {
  return CounterRequest(RTM_DELACTION, NLM_F_ECHO, index);
}

std::vector<uint32_t> ListCounters(TcSocket& socket, uint64_t owner) {
  std::vector<uint32_t> indices;
  socket.SendOne(CounterRequest(RTM_GETACTION, NLM_F_DUMP, 0), [&](size_t, const nlmsghdr* reply) {
    Attributes(reply, sizeof(tcamsg))[TCA_ACT_TAB].ForEach([&](uint16_t, Attributes action) {
      if (action[TCA_ACT_COOKIE].As<uint64_t>() == owner)
        indices.push_back(action[TCA_ACT_INDEX].As<uint32_t>());
    });
  });
  return indices;
}

FilterReply ParseFilter(const nlmsghdr* reply) {
  const Attributes attributes(reply, sizeof(tcmsg));
  if (!attributes) return {};
  const Attributes options = attributes[TCA_OPTIONS];
  const Attributes action = CountingAction(options[TCA_FLOWER_ACT]);
  return {.handle = static_cast<const tcmsg*>(mnl_nlmsg_get_payload(reply))->tcm_handle,
          .in_hardware = (options[TCA_FLOWER_FLAGS].As<uint32_t>() & TCA_CLS_FLAGS_IN_HW) != 0,
          .hardware_counts = static_cast<bool>(action[TCA_ACT_USED_HW_STATS]),
          .counts = CountsOf(action)};
}

Counts ParseCounter(const nlmsghdr* reply) {
  return CountsOf(FirstOf(Attributes(reply, sizeof(tcamsg))[TCA_ACT_TAB]));
}

}  // namespace flowtier
