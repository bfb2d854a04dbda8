// NicTable: what has been learnt of one NIC's flow table, from the filters that it took and
// refused.
//
// ENOSPC does not always mean a full table. ice also gives it for a match of too many words
// (ice_add_adv_rule), and mlx5 for too many rewrites (mlx5e_mod_hdr_alloc). So it counts as a full
// table only for a shape of flow that the NIC has taken before.

#ifndef FLOWTIER_OFFLOAD_FLOWER_NIC_TABLE_H_
#define FLOWTIER_OFFLOAD_FLOWER_NIC_TABLE_H_

#include <cstddef>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/time/time.h"

namespace flowtier {

// A `shape` is equal for flows that ask the same of a NIC.
class NicTable {
 public:
  size_t Flows() const { return flows_; }  // With those that are waiting.
  std::optional<size_t> Capacity() const { return capacity_; }
  absl::Status HasRoom() const;
  // Fails for a shape that has lately found no room, when others might.
  absl::Status WorthOffering(const std::string& shape) const;

  // A flow's life: it is offered, then added or refused, and at last withdrawn.
  void Offered() { ++flows_; }
  void Added(std::string shape);
  void Withdrawn(bool was_added);

  // For a flow that the driver had no room for, when at most `ahead` others were in the table.
  // Gives ResourceExhausted if the table is full, Unimplemented if the shape is at fault, and
  // Unavailable if it may be either.
  absl::Status FoundNoRoom(const std::string& shape, size_t ahead, const std::string& words,
                           absl::Time now);

  // Doubts what it learnt a while ago, since others may have freed some of the table.
  void Age(absl::Time now);

 private:
  struct Suspect {
    absl::Status refusal;
    absl::Time since;
  };

  size_t flows_ = 0;
  size_t added_ = 0;
  size_t most_added_ = 0;  // Since it was last found full.
  std::optional<size_t> capacity_;
  bool probing_ = false;  // The capacity is one more than it was found to be.
  absl::Time found_full_;
  absl::Status full_;
  absl::flat_hash_set<std::string> taken_;  // By shape, as is the next.
  absl::flat_hash_map<std::string, Suspect> suspects_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_FLOWER_NIC_TABLE_H_
