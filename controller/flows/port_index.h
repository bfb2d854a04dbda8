// PortIndex: the flows that use each port, by id. For one thread at a time.
//
// Each port has a sparse bitmap. Flows that are made together have neighbouring ids and mostly the
// same ports, so a flow takes little more than a bit for each port, also if it floods.

#ifndef FLOWTIER_CONTROLLER_FLOWS_PORT_INDEX_H_
#define FLOWTIER_CONTROLLER_FLOWS_PORT_INDEX_H_

#include <bit>
#include <cstdint>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "datapath/translate/flow.h"

namespace flowtier {

class PortIndex {
 public:
  using Id = uint32_t;

  void Add(Id id, const Flow& flow) {
    flow.ForEachPort([&](PortId port) { ports_[port][id / kWordBits] |= Bit(id); });
  }

  void Remove(Id id, const Flow& flow) {
    flow.ForEachPort([&](PortId port) {
      Bitmap& bitmap = ports_[port];
      if ((bitmap[id / kWordBits] &= ~Bit(id)) == 0) bitmap.erase(id / kWordBits);
      if (bitmap.empty()) ports_.erase(port);
    });
  }

  // Each flow once, in order. `yield` may call any method.
  std::vector<Id> Find(absl::Span<const PortId> ports, absl::FunctionRef<void()> yield) const {
    absl::btree_map<Id, uint64_t> all;
    for (const PortId port : ports) {
      const auto found = ports_.find(port);
      if (found == ports_.end()) continue;
      for (const auto& [word, bits] : found->second) all[word] |= bits;
      yield();
    }
    std::vector<Id> ids;
    for (auto [word, bits] : all) {
      for (; bits != 0; bits &= bits - 1) ids.push_back(word * kWordBits + std::countr_zero(bits));
    }
    return ids;
  }

 private:
  using Bitmap = absl::flat_hash_map<Id, uint64_t>;  // Its words that are not zero.
  static constexpr Id kWordBits = 64;

  static uint64_t Bit(Id id) { return uint64_t{1} << id % kWordBits; }

  absl::flat_hash_map<PortId, Bitmap> ports_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FLOWS_PORT_INDEX_H_
