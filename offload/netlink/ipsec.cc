#include "offload/netlink/ipsec.h"

#include <netinet/in.h>
#include <linux/xfrm.h>

#include <optional>
#include <utility>

#include "datapath/base/status_macros.h"
#include "offload/netlink/netlink.h"

namespace flowtier {
namespace {

HostRule::Prefix PrefixOf(const xfrm_address_t& address, int length, int family) {
  return {family == AF_INET ? IpAddress::Ipv4(ntohl(address.a4)) : IpAddress::FromWords(address.a6),
          length};
}

std::optional<HostRule> RuleOf(const NetlinkReply<xfrm_userpolicy_info>& reply) {
  const xfrm_userpolicy_info policy = reply.GetHeader();
  // The other directions are for forwarded packets, and for single sockets.
  if (policy.dir != XFRM_POLICY_IN && policy.dir != XFRM_POLICY_OUT) return std::nullopt;
  if (policy.action == XFRM_POLICY_ALLOW && reply.Find(XFRMA_TMPL) == nullptr) return std::nullopt;
  // One with an interface id is only for packets that are routed by an xfrm device.
  if (ValueOr<uint32_t>(reply.Find(XFRMA_IF_ID), 0) != 0) return std::nullopt;

  const xfrm_selector& selector = policy.sel;
  HostRule rule = {.reason = "an IPsec policy of the host covers it",
                   .family = selector.family,
                   .local = PrefixOf(selector.saddr, selector.prefixlen_s, selector.family),
                   .remote = PrefixOf(selector.daddr, selector.prefixlen_d, selector.family),
                   .protocol = selector.proto,
                   .dst_port = ntohs(selector.dport),
                   .dst_port_mask = ntohs(selector.dport_mask)};
  if (policy.dir == XFRM_POLICY_IN) std::swap(rule.local, rule.remote);
  return rule;
}

}  // namespace

absl::StatusOr<HostRules> ReadIpsecPolicies() {
  ASSIGN_OR_RETURN(Netlink netlink, Netlink::Open(NETLINK_XFRM));
  HostRules rules;
  const auto on_default = [&](nlmsghdr* message) {
    const auto policy = NetlinkReply<xfrm_userpolicy_default>(message).GetHeader();
    if (policy.in == XFRM_USERPOLICY_ACCEPT && policy.out == XFRM_USERPOLICY_ACCEPT) return;
    rules.push_back({.reason = "the host's default IPsec policy is to block"});
  };
  RETURN_IF_ERROR(netlink.Request({XFRM_MSG_GETDEFAULT, 0, xfrm_userpolicy_default{}},
                                  "read the default IPsec policy", on_default));
  const auto on_policy = [&](nlmsghdr* message) {
    std::optional<HostRule> rule = RuleOf(NetlinkReply<xfrm_userpolicy_info>(message));
    if (rule) rules.push_back(*std::move(rule));
  };
  RETURN_IF_ERROR(netlink.Request({XFRM_MSG_GETPOLICY, NLM_F_DUMP, xfrm_userpolicy_id{}},
                                  "list IPsec policies", on_policy));
  return rules;
}

}  // namespace flowtier
