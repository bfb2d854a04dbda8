// Any bytes as the kernel's answer to each of the daemon's netlink questions, and as an event.

#include <linux/gen_stats.h>
#include <linux/genetlink.h>
#include <linux/pkt_cls.h>
#include <linux/rtnetlink.h>

#include "offload/flower/requests.h"
#include "offload/netlink/link_monitor.h"
#include "offload/netlink/routes.h"
#include "tests/fuzz/fake_netlink.h"
#include "tests/fuzz/target.h"

namespace flowtier {
namespace {

std::string Ack(int error) {
  TcMessage message(NLMSG_ERROR, NLM_F_ACK_TLVS, nlmsgerr{.error = -error});
  message.PutText(NLMSGERR_ATTR_MSG, "the driver's words");
  return message.Bytes();
}

// With the netdev family, or it would not ask for XDP features.
Links OpenLinks() {
  TcMessage family(GENL_ID_CTRL, 0, genlmsghdr{});
  family.Put<uint16_t>(CTRL_ATTR_FAMILY_ID, 20);
  ScriptNetlinkReply(family.Bytes() + Ack(0));
  return Links::Open().value();
}

std::string LinkReply(uint16_t type) {
  TcMessage message(type, 0, ifinfomsg{.ifi_type = 1, .ifi_index = 1});
  for (const uint16_t text : {IFLA_IFNAME, IFLA_QDISC, IFLA_PHYS_SWITCH_ID, IFLA_ADDRESS}) {
    message.PutText(text, "words");
  }
  for (const uint16_t number :
       {IFLA_MTU, IFLA_LINK, IFLA_LINK_NETNSID, IFLA_NEW_NETNSID, IFLA_NEW_IFINDEX}) {
    message.Put(number, 7);
  }
  message.Nest(IFLA_LINKINFO, [&] { message.PutText(IFLA_INFO_KIND, "veth"); });
  message.Nest(IFLA_XDP, [&] { message.Put(IFLA_XDP_PROG_ID, 7); });
  return message.Bytes();
}

std::string AddressReply() {
  TcMessage message(RTM_NEWADDR, 0, ifaddrmsg{.ifa_family = AF_INET, .ifa_index = 1});
  message.Put(IFA_LOCAL, 7);
  return message.Bytes();
}

void PutActionList(uint16_t type, TcMessage& message) {
  message.Nest(type, [&] {
    message.Nest(1, [&] {
      message.Put(TCA_ACT_COOKIE, uint64_t{7});
      message.Nest(TCA_ACT_STATS, [&] {
        message.Put(TCA_STATS_BASIC, gnet_stats_basic{});
        message.Put(TCA_STATS_PKT64, uint64_t{7});
      });
    });
  });
}

std::string FilterReplyBytes() {
  TcMessage message(RTM_NEWTFILTER, 0, tcmsg{.tcm_ifindex = 1});
  message.Nest(TCA_OPTIONS, [&] { PutActionList(TCA_FLOWER_ACT, message); });
  return message.Bytes();
}

std::string CounterReply() {
  TcMessage message(RTM_NEWACTION, 0, tcamsg{});
  PutActionList(TCA_ACT_TAB, message);
  return message.Bytes();
}

}  // namespace

void Fuzz(absl::string_view input) {
  static Links links = OpenLinks();
  static const LinkMonitor kMonitor = LinkMonitor::Open().value();
  static TcSocket tc = TcSocket::Open().value();
  const auto ask = [&](auto question) {
    ScriptNetlinkReply(input);
    question();
  };
  ask([] { links.Get(1).IgnoreError(); });
  ask([] { links.GetXdpFeatures(1); });
  ask([] { links.Addresses().IgnoreError(); });
  ask([] { links.Names(); });
  static Routes& routes = *new Routes(*Routes::Open());
  ask([] { routes.Check({IpAddress::Ipv4(1)}, {}, true); });
  ask([] { links.HasIngressQdisc(1); });
  ask([] { links.IdOf(0); });
  ask([] { kMonitor.Read(); });
  ask([] { ListCounters(tc, 7); });
  ask([] {
    const auto parse = [](size_t /*request*/, const nlmsghdr* reply) {
      ParseFilter(reply);
      ParseCounter(reply);
    };
    const TcResult result = tc.SendOne(GetCounterRequest(1), parse);
    Require(result.AsStatus("ask").ok() == (result.error == 0), "a failure is reported as one");
  });
}

std::string MakeSeed(std::mt19937_64& random) {
  const std::array replies = {LinkReply(RTM_NEWLINK), LinkReply(RTM_DELLINK), AddressReply(),
                              FilterReplyBytes(),     CounterReply(),         std::string()};
  return replies[random() % replies.size()] + Ack(random() % 2 == 0 ? 0 : ENOSPC);
}

}  // namespace flowtier
