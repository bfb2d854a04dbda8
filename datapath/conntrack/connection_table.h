// ConnectionTable: the tracked connections, in a mapped file that outlives the daemon. Thread-safe.
//
// Only packets that open, close or mark a connection need to come here. The rest follow flows,
// whose counts keep the connection alive by way of Renew.

#ifndef FLOWTIER_DATAPATH_CONNTRACK_CONNECTION_TABLE_H_
#define FLOWTIER_DATAPATH_CONNTRACK_CONNECTION_TABLE_H_

#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "datapath/base/mapped_file.h"
#include "datapath/base/mutex.h"
#include "datapath/conntrack/connection.h"
#include "datapath/model/changes.h"
#include "datapath/model/drop_reason.h"

namespace flowtier {

// A packet, and what a `ct` action asks for it.
struct TrackRequest {
  Tuple tuple;  // For an ICMP error, that of an answer to the packet that it quotes.
  uint16_t tcp_flags = 0;
  bool related = false;     // It is an ICMP error.
  bool may_begin = true;    // It could be a connection's first packet.
  bool translated = false;  // It has been through this zone's NAT already.

  bool commit = false;
  bool force = false;
  const action::Nat* nat = nullptr;
  Marks marks;
  Marks marks_mask;

  std::optional<absl::Time> now;  // Unset for a dry run, which changes nothing.
};

struct TrackResult {
  uint32_t state = kCtTracked;
  Marks marks;
  std::optional<Tuple> becomes;  // If NAT changes it.
  std::optional<DropReason> refused;

  // One of these two is set: what a flow would rest on, or why there can be none.
  std::optional<Dependency> dependency;
  const char* uncacheable = nullptr;
};

// Selects the connections that pass every test that is set.
struct ConnectionFilter {
  std::optional<uint16_t> zone;
  Match match;  // Of the first packet's addresses, protocol and ports, and of the marks.

  static absl::Status Check(const Match& match);
  bool Selects(const Connection& connection) const;
};

struct ConnectionView {
  Connection connection;
  absl::Duration left;
};

class ConnectionTable {
 public:
  static constexpr uint32_t kVersion = 1;

  // Those in the file get their whole timeouts again, since flows may have carried them meanwhile.
  ConnectionTable(MappedFile file, size_t capacity, Changes& changes, absl::Time now);

  TrackResult Track(const TrackRequest& request);
  void Renew(const Dependency& dependency, absl::Time now);

  void SetZones(const std::vector<ZoneSpec>& zones);

  // Both return how many they have removed.
  size_t Expire(absl::Time now);
  size_t Flush(const ConnectionFilter& filter);

  std::vector<ConnectionView> List(const ConnectionFilter& filter, absl::Time now);
  size_t Size();
  size_t SizeOf(uint16_t zone);
  size_t Capacity() const { return capacity_; }

 private:
  struct Entry {
    Connection* connection = nullptr;
    bool reply = false;
    uint32_t hash = 0;  // So that the index can grow without reading every connection.
  };

  struct ByTuple {
    using is_transparent = void;
    static const Tuple& Of(const Tuple& tuple) { return tuple; }
    static const Tuple& Of(Entry entry) { return entry.connection->tuples[entry.reply]; }
    size_t operator()(const Tuple& tuple) const {
      return static_cast<uint32_t>(absl::HashOf(tuple));
    }
    size_t operator()(Entry entry) const { return entry.hash; }
    bool operator()(const auto& a, const auto& b) const { return Of(a) == Of(b); }
  };

  Entry Find(const TrackRequest& request) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  TrackResult Begin(const TrackRequest& request, const Connection* replaced)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  TrackResult Continue(const TrackRequest& request, Entry entry)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<DropReason> MakeRoom(const TrackRequest& request)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Index(Connection& connection) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Remove(Connection& connection) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int64_t DeadlineOf(const Connection& connection) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Calls `visit` with the lock. It lets go of that now and then, so that workers do not wait for a
  // long walk.
  void Walk(absl::FunctionRef<void(Connection&)> visit);

  const size_t capacity_;
  Changes& changes_;
  Mutex mutex_;
  MappedFile file_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<Entry, ByTuple, ByTuple> index_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<uint16_t, ZoneSpec> zones_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint32_t> zone_sizes_ ABSL_GUARDED_BY(mutex_) = std::vector<uint32_t>(1 << 16);
  size_t size_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t hand_ ABSL_GUARDED_BY(mutex_) = 0;            // Where the search for one to evict goes on.
  int64_t next_deadline_ ABSL_GUARDED_BY(mutex_) = 0;  // None is earlier.
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_CONNTRACK_CONNECTION_TABLE_H_
