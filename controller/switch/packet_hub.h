// PacketHub: takes packet-ins from the workers to their subscribers. Each subscriber has a bounded
// queue, so a slow one loses its own packets and delays nobody. Thread-safe.

#ifndef FLOWTIER_CONTROLLER_SWITCH_PACKET_HUB_H_
#define FLOWTIER_CONTROLLER_SWITCH_PACKET_HUB_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "datapath/base/mutex.h"
#include "datapath/base/posix.h"
#include "datapath/translate/flow.h"

namespace flowtier {

struct PacketIn {
  PacketInContext context;
  std::string frame;
  uint64_t overflowed;  // How many the subscriber had lost when it took this one.
};

class PacketHub {
 public:
  static constexpr size_t kQueuePackets = 1024;

  class Subscription {
   public:
    // Called by any worker, under the hub's lock.
    using Filter = std::function<bool(const PacketInContext&)>;

    Subscription(PacketHub& hub, Filter wants);
    // With an empty bridge, to all.
    Subscription(PacketHub& hub, uint16_t controller_id, std::string bridge);
    ~Subscription();

    // Unset if `wait` passes first.
    std::optional<PacketIn> Next(absl::Duration wait = absl::ZeroDuration());
    // Readable while there is a next one.
    int Fd() const { return ready_.Fd(); }

   private:
    friend class PacketHub;

    PacketHub& hub_;
    const Filter wants_;
    Doorbell ready_;
    std::deque<PacketIn> queue_ ABSL_GUARDED_BY(hub_.mutex_);
    uint64_t overflowed_ ABSL_GUARDED_BY(hub_.mutex_) = 0;
  };

  // A PacketInSink. The packet counts as dropped if no subscriber could take it.
  std::optional<DropReason> Deliver(const PacketInContext& context,
                                    absl::Span<const uint8_t> frame);

 private:
  Mutex mutex_;
  std::vector<Subscription*> subscriptions_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_PACKET_HUB_H_
