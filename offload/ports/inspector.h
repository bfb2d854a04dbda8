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

  // Brings all of `state` but its name and mode up to date.
  void Inspect(const Link& link, PortState& state);

  // Before Linux 6.3 it is costly to learn whether a veth takes XDP frames, so that is skipped
  // while no port has the XDP hook. Returns whether this is news.
  bool SetXdpInUse(bool in_use) { return std::exchange(xdp_in_use_, in_use) != in_use; }

 private:
  NicState InspectNic(const Link& link) const;
  std::optional<Features> PeerFeatures(const Link& link, const Link& peer);
  std::string NoXdpEgress(const Link& link, const std::optional<Link>& peer, PortMode mode);
  std::vector<std::string> XdpWarnings(const Link& link, const std::optional<Link>& peer);

  Links& links_;
  const Ethtool& ethtool_;
  NamespaceFinder namespaces_;
  bool xdp_in_use_ = false;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_INSPECTOR_H_
