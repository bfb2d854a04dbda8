// FlowCache: one worker's flows. A lookup takes no lock and allocates nothing.

#ifndef FLOWTIER_DATAPATH_AFXDP_FLOW_CACHE_H_
#define FLOWTIER_DATAPATH_AFXDP_FLOW_CACHE_H_

#include <atomic>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "datapath/translate/flow.h"

namespace flowtier {

// A flow in one worker's cache. That worker counts into it, and any thread may read the counts.
class CachedFlow {
 public:
  CachedFlow(FlowPtr flow, uint64_t generation, int worker)
      : key_(flow->key & *flow->mask),
        mask_(flow->mask.get()),
        steps_(flow->verdict.steps),
        longest_(flow->verdict.Longest()),
        flow_(std::move(flow)),
        generation_(generation),
        worker_(worker) {}

  // `order` is as in a Sighting.
  void Count(uint32_t bytes, uint64_t order = 0) {
    constexpr auto kRelaxed = std::memory_order_relaxed;
    last_arrival_.store(order, kRelaxed);
    bytes_.store(bytes_.load(kRelaxed) + bytes, kRelaxed);
    packets_.store(packets_.load(kRelaxed) + 1, kRelaxed);
  }
  Counts Read() const { return {packets_, bytes_}; }
  uint64_t LastArrival() const { return last_arrival_; }

  absl::Span<const Step> GetSteps() const { return steps_; }
  // Whether it holds for a frame of this length, without an outer VLAN tag.
  bool Takes(uint32_t length) const { return length <= longest_; }
  bool LeadsOn() const { return !steps_.empty() && steps_[0].target == Step::Target::kStage; }
  const FlowPtr& GetFlow() const { return flow_; }
  uint64_t Generation() const { return generation_; }  // Of the pipeline that translated it.
  int WorkerIndex() const { return worker_; }

 private:
  friend class FlowCache;

  // All that a hit touches comes first.
  static constexpr size_t kHotBytes = sizeof(FlowKey) + 56;
  FlowKey key_;
  const FlowKey* mask_;
  absl::Span<const Step> steps_;
  std::atomic<uint64_t> packets_ = 0;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<uint64_t> last_arrival_ = 0;
  uint16_t longest_;

  FlowPtr flow_;
  uint64_t generation_;
  int worker_;
};

// Does not own its flows. For one thread.
class FlowCache {
 public:
  static constexpr size_t kMostToPrefetch = 64;

  explicit FlowCache(size_t capacity = 9 << 17);

  // A null `stage` is the first.
  CachedFlow* Lookup(const FlowKey& key, const Stage* stage = nullptr);

  // Has what Lookup will need for these keys fetched from memory, for all of them at once.
  void Prefetch(absl::Span<const FlowKey* const> keys);

  // Lookup must have failed for the flow's key.
  void Insert(CachedFlow* flow);
  void Erase(CachedFlow* flow);

  size_t Size() const { return flows_.size(); }

  // A port may have eight times as many flows as there is room left for, so that one alone can have
  // a million. It may have a few hundred however others flood the cache.
  bool HasRoom(PortId port) const;

 private:
  struct Probe {
    const FlowKey& key;
    const FlowKey* mask;
  };

  // Finds the flow that a hash most likely leads to, without a look at the flow.
  struct Guess {
    size_t hash;
  };

  struct Hash {
    using is_transparent = void;
    uint64_t seed;  // Random, so that senders cannot aim at one bucket.
    size_t operator()(Probe probe) const { return probe.key.Hash(*probe.mask, seed); }
    size_t operator()(Guess guess) const { return guess.hash; }
    size_t operator()(const CachedFlow* flow) const { return (*this)({flow->key_, flow->mask_}); }
  };

  struct Equal {
    using is_transparent = void;
    bool operator()(const CachedFlow* a, const CachedFlow* b) const { return a == b; }
    bool operator()(const CachedFlow* /*flow*/, Guess /*guess*/) const { return true; }
    bool operator()(const CachedFlow* flow, Probe probe) const {
      return flow->mask_ == probe.mask && flow->key_ == (probe.key & *probe.mask);
    }
  };

  struct MaskUse {
    const FlowKey* mask;
    size_t flows;
  };

  std::vector<MaskUse>& MasksFor(const FlowKey& key) { return masks_[ntohs(key.in_port)]; }
  std::vector<MaskUse>& MasksFor(const CachedFlow& flow);
  CachedFlow* Search(const FlowKey& key, std::vector<MaskUse>& masks);

  const size_t capacity_;
  absl::flat_hash_set<CachedFlow*, Hash, Equal> flows_;
  std::vector<std::vector<MaskUse>> masks_{FT_MAX_PORTS};  // By port; busy ones drift to the front.
  absl::flat_hash_map<const Stage*, std::vector<MaskUse>> stage_masks_;
  std::vector<size_t> sizes_ = std::vector<size_t>(FT_MAX_PORTS);  // By port.
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_AFXDP_FLOW_CACHE_H_
