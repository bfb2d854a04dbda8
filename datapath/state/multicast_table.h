// MulticastTable: which ports want which IP multicast groups, in a mapped file that outlives the
// daemon. Thread-safe.
//
// Each host has its own entry, so one that leaves takes the group from no other on its port. Hosts
// repeat their reports only when they are asked, so entries age only while there is a querier.

#ifndef FLOWTIER_DATAPATH_STATE_MULTICAST_TABLE_H_
#define FLOWTIER_DATAPATH_STATE_MULTICAST_TABLE_H_

#include <cstdint>
#include <map>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "datapath/base/mapped_file.h"
#include "datapath/base/mutex.h"
#include "datapath/model/changes.h"
#include "datapath/model/tunnel.h"

namespace flowtier {

struct MulticastGroup {
  // Stands for every group of its IP version. Queriers are its members.
  MulticastGroup All() const {
    return {bridge, address.IsIpv4() ? IpAddress::Ipv4(0) : IpAddress(), vlan};
  }

  uint64_t bridge;  // The hash of its name.
  IpAddress address;
  uint16_t vlan;
};

// The stored form. Changing it takes a new version of the file.
struct Membership {
  MulticastGroup Group() const { return {bridge, IpAddress::FromWords(address), vlan}; }

  uint64_t dependency_key;  // Of its group. Never zero.
  uint64_t bridge;
  __be32 address[4];
  uint64_t host;  // A MAC address.
  int64_t heard_ms;
  uint16_t vlan;
  PortId port;
};

class MulticastTable {
 public:
  static constexpr uint32_t kVersion = 1;
  static constexpr absl::Duration kAgeing = absl::Seconds(300);
  // A port that asks for more gets every group.
  static constexpr size_t kMostForPort = 4096;

  MulticastTable(MappedFile file, Changes& changes, absl::Time now);

  void Join(const MulticastGroup& group, PortId port, uint64_t host, absl::Time now);
  void Leave(const MulticastGroup& group, PortId port, uint64_t host, absl::Time now);

  // Appends the group's ports, some of them perhaps more than once.
  Dependency Find(const MulticastGroup& group, std::vector<PortId>& ports);

  void RemoveIf(absl::FunctionRef<bool(const Membership&)> unwanted);
  void Expire(absl::Time now);
  std::vector<Membership> List();

 private:
  static constexpr uint64_t kNoHost = 0;  // In the entry of a port that has asked for too many.

  using Members = std::map<std::pair<PortId, uint64_t>, Membership*>;

  Membership* Find(const MulticastGroup& group, PortId port, uint64_t host)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasQuerier(const MulticastGroup& group) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Index(Membership& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Remove(Membership& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::vector<Membership*> Entries() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Changes& changes_;
  Mutex mutex_;
  MappedFile file_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<DependencyKey, Members> groups_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<PortId, size_t> sizes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_STATE_MULTICAST_TABLE_H_
