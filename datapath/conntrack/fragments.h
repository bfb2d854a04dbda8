// Fragments: lets connection tracking treat the later fragments of a datagram as it did the first,
// which alone has the ports. Nothing is put together, but those that come early wait. Thread-safe.

#ifndef FLOWTIER_DATAPATH_CONNTRACK_FRAGMENTS_H_
#define FLOWTIER_DATAPATH_CONNTRACK_FRAGMENTS_H_

#include <array>
#include <atomic>
#include <deque>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "datapath/base/mutex.h"
#include "datapath/conntrack/connection.h"
#include "datapath/packet/packet.h"

namespace flowtier {

// What a `ct` action has made of a packet.
struct TrackResult {
  uint32_t outcome = FT_CT_TRACKED | FT_CT_INVALID;
  Tuple tuple;      // With any NAT.
  FlowKey details;  // See ft_details_key.
};

struct FirstFragment {
  using Tracked = std::vector<std::pair<Tuple, TrackResult>>;
  static constexpr size_t kMostTracked = 8;

  uint8_t protocol;
  std::array<uint8_t, 16> header;  // The start of its transport header.
  Tracked tracked;                 // What each `ct` made of it.
};

class Fragments {
 public:
  using Frame = std::vector<uint8_t>;  // After kPacketHeadroom.

  // All take a parsed fragment and its key.
  std::optional<FirstFragment> FirstOf(const Packet& later, const FlowKey& key);

  // Returns the frames that have been waiting for it.
  std::vector<Frame> Remember(const Packet& first, const FlowKey& key,
                              FirstFragment::Tracked tracked, absl::Time now);

  // False if the first has come meanwhile. One that it has no room for is lost.
  bool Hold(const Packet& later, const FlowKey& key, absl::Time now);

  // Whether it would overwrite some of the header that was checked (RFC 1858).
  static bool Overlaps(const Packet& later, const FirstFragment& first);

  // A datagram is invalid if the IP packet of its first fragment is shorter than this.
  void SetShortest(bool ipv6, uint32_t bytes) { shortest_[ipv6] = bytes; }
  bool IsTooShort(bool ipv6, uint32_t bytes) const { return bytes < shortest_[ipv6]; }

  // Returns how many frames have been lost since the last call.
  size_t Expire(absl::Time now);

 private:
  using Id = std::pair<FlowKey, uint32_t>;

  struct Datagram {
    std::optional<FirstFragment> first;
    std::vector<Frame> waiting;
  };

  static Id IdOf(const Packet& packet, const FlowKey& key);
  Datagram& Open(const Id& id, absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<Frame> Release(Datagram& datagram) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ForgetOldest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::array<std::atomic<uint32_t>, 2> shortest_{};
  Mutex mutex_;
  absl::flat_hash_map<Id, Datagram> datagrams_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::pair<absl::Time, Id>> by_age_ ABSL_GUARDED_BY(mutex_);
  size_t held_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t lost_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_CONNTRACK_FRAGMENTS_H_
