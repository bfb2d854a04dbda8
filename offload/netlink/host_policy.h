// HostPolicy: follows the IPsec policies and firewalls of the daemon's namespace. For one thread at
// a time.

#ifndef FLOWTIER_OFFLOAD_NETLINK_HOST_POLICY_H_
#define FLOWTIER_OFFLOAD_NETLINK_HOST_POLICY_H_

#include <sys/epoll.h>

#include <initializer_list>
#include <vector>

#include "absl/functional/function_ref.h"
#include "datapath/base/posix.h"
#include "offload/netlink/firewall.h"
#include "offload/netlink/host_rule.h"
#include "offload/netlink/netlink.h"

namespace flowtier {

class HostPolicy {
 public:
  // Before all else.
  void IgnoreFirewalls() { firewalls_ = false; }

  // Reads what has changed, and listens from then on. The kernel announces no change to legacy
  // iptables or to BPF links, so it is due twice a second as well as when Fd() is readable.
  void Update();
  int Fd() const { return epoll_.Get(); }

  // Stops listening until the next Update.
  void Pause() { sources_.clear(); }

  // The first rule that is `wanted`, or null.
  const HostRule* Find(absl::FunctionRef<bool(const HostRule&)> wanted) const;

 private:
  using Reader = absl::StatusOr<HostRules> (*)();

  struct Source {
    const char* subject;
    absl::StatusOr<Netlink> events;
    Reader read;
    HostRules latest;
    HostRules settled;  // From the last reading that no change overtook, if that is an earlier one.
  };

  absl::StatusOr<Netlink> Subscribe(int protocol, std::initializer_list<int> groups) const;
  void AddSource(const char* subject, int protocol, std::initializer_list<int> groups, Reader read);
  static void Read(Source& source);

  bool firewalls_ = true;
  Descriptor epoll_{epoll_create1(EPOLL_CLOEXEC)};
  std::vector<Source> sources_;
  NetfilterLinks links_;
  HostRules polled_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_NETLINK_HOST_POLICY_H_
