// Backlog: the packets of ports that cause a worker much work, such as by floods. They wait here,
// each port's in order, so that they keep no other port's waiting in a socket. For one thread.

#ifndef FLOWTIER_DATAPATH_AFXDP_BACKLOG_H_
#define FLOWTIER_DATAPATH_AFXDP_BACKLOG_H_

#include <bitset>
#include <cstdint>
#include <deque>
#include <list>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "datapath/afxdp/forwarder.h"

namespace flowtier {

class Backlog {
 public:
  static constexpr size_t kBytes = 8 << 20;

  bool Empty() const { return turns_.empty(); }

  // A port is here from Enlist until a turn of its own finds no packet.
  bool Has(PortId port) const { return enlisted_[Raw(port)]; }
  void Enlist(PortId port);

  // Copies the packet. False if its port has as many bytes here as are still free.
  bool Add(const Arrival& arrival);

  // Visits the packets of the next port, until `forward` returns false.
  void TakeTurn(absl::FunctionRef<bool(Arrival&)> forward);

 private:
  struct Waiting {
    size_t Bytes() const { return sizeof(*this) + frame.size(); }

    std::vector<uint8_t> frame;  // After kPacketHeadroom.
    std::optional<ft_tunnel> tunnel;
    uint64_t order;
  };

  struct Queue {
    PortId port;
    std::deque<Waiting> packets;
    size_t bytes = 0;
  };

  std::bitset<FT_MAX_PORTS> enlisted_;
  std::list<Queue> turns_;
  absl::flat_hash_map<PortId, Queue*> queues_;
  size_t bytes_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_AFXDP_BACKLOG_H_
