// ConnectionTable: the controller's side of the table that the tracker (bpf/shared/) keeps. It
// lists, flushes and sweeps connections, and follows those that have flows in flower.
//
// Packets change the table at any time, in the kernel and in the workers, and never wait for this.
// Any thread may call the const methods, and one at a time the others.

#ifndef FLOWTIER_DATAPATH_CONNTRACK_CONNECTION_TABLE_H_
#define FLOWTIER_DATAPATH_CONNTRACK_CONNECTION_TABLE_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "bpf/shared/context.h"
#include "datapath/conntrack/connection.h"
#include "datapath/model/changes.h"
#include "datapath/model/resource.h"

namespace flowtier {

class ConnectionTable {
 public:
  static constexpr uint32_t kDefaultCapacity = 1 << 18;

  // With new secrets.
  static ft_table_shape ShapeFor(uint32_t capacity);

  // It is empty and full at once until it has its memory.
  ConnectionTable(const ft_table_shape& shape, Changes& changes)
      : shape_(shape), changes_(changes) {}

  // The rows are all zero, or an earlier daemon's of the same shape. They must outlive it.
  void Attach(ft_row* rows, absl::Time now);
  bool Attached() const { return rows_ != nullptr; }

  // Points a context at the table, and sets its clock.
  void Prepare(ft_context& context, absl::Time now) const;

  void SetZones(std::vector<ZoneSpec> zones);

  // Both return how many they have removed. The first does nothing until some may have expired.
  // It calls `between` between two connections, where other calls may be made.
  size_t Expire(absl::Time now, absl::FunctionRef<void()> between = [] {});
  size_t Flush(const ConnectionFilter& filter, absl::Time now);

  // The oldest first.
  std::vector<Connection> List(const ConnectionFilter& filter, absl::Time now) const;
  size_t Size() const;
  size_t OpenIn(uint16_t zone) const;
  size_t Capacity() const { return shape_.capacity; }

  // No connection was opened before this. Unset if there are none.
  std::optional<absl::Time> Oldest() const;

  // ---- For the flows that are made for one direction of one connection ----

  // Of a connection that a packet has found in the table.
  Dependency DependOn(const ft_tracked& tracked) const;
  static DependencyKey KeyOf(const ft_tracked& tracked);

  // Whether the connection is still there, with the same state and marks.
  static bool IsCurrent(const Dependency& dependency);

  // Takes note that packets have gone past the tracker.
  static void Renew(const Dependency& dependency, absl::Time now);
  static void Credit(const Dependency& dependency, Counts counts);

  // All that have gone that way, whoever has counted them.
  static uint64_t Packets(const Dependency& dependency);

  // Before such a flow runs. The connection then has its windows unchecked, and only the daemon
  // lets it expire or change. False if it is not current.
  bool Offload(const Dependency& dependency);

  // Has the tracker learn the windows of the offloaded connections again, but for those `in_use`.
  bool AnyOffloaded() const { return !offloaded_.empty(); }
  void TakeBack(const absl::flat_hash_set<DependencyKey>& in_use, absl::Time now);

 private:
  using Visit = absl::FunctionRef<void(uint32_t entry, ft_connection& connection, uint64_t status)>;

  ft_context ContextAt(absl::Time now) const;
  void ForEachEntry(Visit visit) const;  // That is not free.
  void Recover(absl::Time now);
  void WriteZones();
  bool Remove(const ft_context& context, uint32_t entry, uint64_t status);

  const ft_table_shape shape_;
  Changes& changes_;
  std::atomic<ft_row*> rows_ = nullptr;
  std::vector<ZoneSpec> zones_;
  absl::flat_hash_set<DependencyKey> offloaded_;
  absl::Time next_sweep_;
  absl::Time oldest_;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_CONNTRACK_CONNECTION_TABLE_H_
