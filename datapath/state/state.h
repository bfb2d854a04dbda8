// State: all that packets change, which the workers and the controller share. Thread-safe.

#ifndef FLOWTIER_DATAPATH_STATE_STATE_H_
#define FLOWTIER_DATAPATH_STATE_STATE_H_

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "datapath/conntrack/connection_table.h"
#include "datapath/conntrack/fragments.h"
#include "datapath/model/changes.h"
#include "datapath/state/mac_table.h"
#include "datapath/state/multicast_table.h"
#include "datapath/state/path_cache.h"
#include "datapath/state/pending_rules.h"

namespace flowtier {

struct State {
  struct Options {
    std::filesystem::path directory;  // If empty, it is only in memory.
    uint64_t tag = 0;                 // What is stored there is good only for the same one.
    ft_table_shape connections = ConnectionTable::ShapeFor(ConnectionTable::kDefaultCapacity);
  };

  static absl::StatusOr<std::unique_ptr<State>> Open(const Options& options, absl::Time now);

  // It may say no wrongly, but never yes.
  bool IsCurrent(const Dependency& dependency) const {
    return dependency.kind == Dependency::Kind::kConnection ? ConnectionTable::IsCurrent(dependency)
                                                            : changes.IsCurrent(dependency);
  }

  // Notes that a flow with this dependency has carried packets.
  void Renew(const Dependency& dependency, absl::Time now) {
    if (dependency.kind == Dependency::Kind::kConnection) ConnectionTable::Renew(dependency, now);
    if (dependency.kind == Dependency::Kind::kSourceMac) macs.Renew(dependency, now);
    if (dependency.kind == Dependency::Kind::kPath) paths.Renew(dependency);
  }

  State(const ft_table_shape& shape, MappedFile mac_file, MappedFile multicast_file, absl::Time now)
      : connections(shape, changes),
        macs(std::move(mac_file), changes, now),
        multicast(std::move(multicast_file), changes, now) {}

  Changes changes;
  ConnectionTable connections;
  MacTable macs;
  MulticastTable multicast;
  PathCache paths{changes};
  PendingRules pending_rules;
  Fragments fragments;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_STATE_STATE_H_
