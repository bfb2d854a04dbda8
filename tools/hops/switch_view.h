// SwitchView: what a daemon can add to a trace. For one thread at a time.

#ifndef FLOWTIER_TOOLS_HOPS_SWITCH_VIEW_H_
#define FLOWTIER_TOOLS_HOPS_SWITCH_VIEW_H_

#include <functional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "datapath/model/key.h"
#include "tools/client/client.h"
#include "tools/hops/layout.h"

namespace flowtier::hops {

class SwitchView {
 public:
  struct Daemon {
    std::string address;
    std::function<absl::StatusOr<Client>()> connect;
  };

  // Until there is a daemon, no device is a port.
  explicit SwitchView(Daemon daemon) : daemon_(std::move(daemon)) {}

  // Forgets what is over a second old.
  void Refresh();

  // Null if the device is none.
  const v1::PortState* PortOf(const ft_hop_device& device) const;

  bool HasFlower() const { return has_flower_; }

  // Of a packet that comes in by a port, as the rules are now. Empty if it cannot tell.
  const v1::Flow& FlowOf(const v1::PortState& port, const ft_key& packet);

 private:
  Daemon daemon_;
  uint64_t netns_ = 0;
  size_t most_questions_ = 0;  // Until the next Refresh.
  bool has_flower_ = false;
  absl::StatusOr<Client> client_;
  absl::Time refreshed_ = absl::InfinitePast();
  absl::flat_hash_map<uint32_t, v1::PortState> ports_;  // By ifindex.
  absl::flat_hash_map<FlowKey, v1::Flow> flows_;
};

}  // namespace flowtier::hops

#endif  // FLOWTIER_TOOLS_HOPS_SWITCH_VIEW_H_
