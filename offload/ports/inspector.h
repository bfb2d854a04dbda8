// Inspector: finds out what a port's device can do at present, and what is wrong with it.
// It changes nothing. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_PORTS_INSPECTOR_H_
#define FLOWTIER_OFFLOAD_PORTS_INSPECTOR_H_

#include <optional>
#include <string>
#include <vector>

#include "offload/net/ethtool.h"
#include "offload/net/links.h"
#include "offload/net/namespace_finder.h"
#include "offload/port_state.h"

namespace flowtier {

class Inspector {
 public:
  Inspector(Links& links, const Ethtool& ethtool)
      : links_(links), ethtool_(ethtool), namespaces_(links) {}

  // Brings all of `state` but its name and mode up to date. Before Linux 6.3 it is costly to learn
  // whether a veth takes XDP frames, so that is skipped unless `xdp_in_use`.
  void Inspect(const Link& link, bool xdp_in_use, PortState& state);

 private:
  std::optional<Features> PeerFeatures(const Link& link, const Link& peer);
  std::string NoXdpEgress(const Link& link, const std::optional<Link>& peer, PortMode mode,
                          bool xdp_in_use);
  std::vector<std::string> XdpWarnings(const Link& link, const std::optional<Link>& peer);

  Links& links_;
  const Ethtool& ethtool_;
  NamespaceFinder namespaces_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_INSPECTOR_H_
