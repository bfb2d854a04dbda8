// Majority: Boyer and Moore's vote, which finds what has most packets without counting the rest.

#ifndef FLOWTIER_OFFLOAD_BPF_TABLE_MAJORITY_H_
#define FLOWTIER_OFFLOAD_BPF_TABLE_MAJORITY_H_

#include <cstdint>

namespace flowtier {

struct Majority {
  void Count(uint32_t candidate, uint64_t packets) {
    total += packets;
    if (candidate == leader) {
      lead += packets;
    } else if (packets <= lead) {
      lead -= packets;
    } else {
      leader = candidate;
      lead = packets - lead;
    }
  }

  // Whether the leader is sure to have had half of them.
  bool IsClear() const { return 2 * lead >= total; }

  uint32_t leader = 0;  // The one with most of the packets, if any has.
  uint64_t lead = 0;
  uint64_t total = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_TABLE_MAJORITY_H_
