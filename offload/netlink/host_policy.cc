#include "offload/netlink/host_policy.h"

#include <netinet/in.h>
#include <poll.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/xfrm.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "datapath/base/status_macros.h"
#include "offload/netlink/ipsec.h"

namespace flowtier {
namespace {

bool HasEvents(const Netlink& events) {
  pollfd fd = {nl_socket_get_fd(events.Get()), POLLIN};
  return poll(&fd, 1, 0) != 0;
}

// What they say does not matter, nor that some have been lost, since everything is read again.
void DiscardEvents(const Netlink& events) {
  constexpr int kMostAtOnce = 4096;
  for (int i = 0; i < kMostAtOnce; ++i) {
    if (recv(nl_socket_get_fd(events.Get()), nullptr, 0, MSG_DONTWAIT) < 0 && errno != ENOBUFS) {
      return;
    }
  }
}

}  // namespace

absl::StatusOr<Netlink> HostPolicy::Subscribe(int protocol,
                                              std::initializer_list<int> groups) const {
  constexpr char kDoing[] = "listen for changes to it";
  ASSIGN_OR_RETURN(Netlink events, Netlink::Open(protocol));
  for (const int group : groups) {
    if (nl_socket_add_membership(events.Get(), group) != 0) return SystemError(kDoing);
  }
  epoll_event readable = {.events = EPOLLIN};
  if (epoll_ctl(Fd(), EPOLL_CTL_ADD, nl_socket_get_fd(events.Get()), &readable) != 0) {
    return SystemError(kDoing);
  }
  return events;
}

void HostPolicy::AddSource(const char* subject, int protocol, std::initializer_list<int> groups,
                           Reader read) {
  sources_.push_back({subject, Subscribe(protocol, groups), read});
  Source& source = sources_.back();
  if (source.events.ok()) return Read(source);
  source.latest = OrAssumeOne(subject, source.events.status());
}

// A reading that a change overtakes may lack a rule that was there both before and after.
void HostPolicy::Read(Source& source) {
  DiscardEvents(*source.events);
  HostRules before = std::exchange(source.latest, OrAssumeOne(source.subject, source.read()));
  if (!HasEvents(*source.events)) return source.settled.clear();
  if (source.settled.empty()) source.settled = std::move(before);
}

void HostPolicy::Update() {
  if (sources_.empty()) {
    AddSource("IPsec policy", NETLINK_XFRM, {XFRMNLGRP_POLICY, XFRMNLGRP_EXPIRE},
              ReadIpsecPolicies);
    if (firewalls_) AddSource("firewall", NETLINK_NETFILTER, {NFNLGRP_NFTABLES}, ReadNftables);
  }
  for (Source& source : sources_) {
    if (source.events.ok() && HasEvents(*source.events)) Read(source);
  }
  if (!firewalls_) return;
  polled_ = OrAssumeOne("firewall", ReadLegacyIptables());
  std::ranges::copy(OrAssumeOne("firewall", links_.Read()), std::back_inserter(polled_));
}

const HostRule* HostPolicy::Find(absl::FunctionRef<bool(const HostRule&)> wanted) const {
  const auto find_in = [&](const HostRules& rules) {
    const auto found = std::ranges::find_if(rules, wanted);
    return found != rules.end() ? &*found : nullptr;
  };
  for (const Source& source : sources_) {
    if (const HostRule* rule = find_in(source.latest)) return rule;
    if (const HostRule* rule = find_in(source.settled)) return rule;
  }
  return find_in(polled_);
}

}  // namespace flowtier
