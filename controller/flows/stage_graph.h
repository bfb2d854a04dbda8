// StageGraph: which flows belong to a stage after the first, and which lead to one. A flow of a
// stage that none leads to is an orphan, which no packet can reach. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_FLOWS_STAGE_GRAPH_H_
#define FLOWTIER_CONTROLLER_FLOWS_STAGE_GRAPH_H_

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "datapath/translate/stage.h"

namespace flowtier {

// A Record has a `flow`, whose stages stay the same while it is here.
template <typename Record>
class StageGraph {
 public:
  void Add(Record& record) {
    records_.insert(&record);
    if (const Stage* next = record.flow->verdict.NextStage()) ++parents_[next];
    may_have_orphans_ |= IsOrphan(record, parents_);
  }

  void Remove(Record& record) {
    records_.erase(&record);
    may_have_orphans_ |= Unlink(record, parents_);
  }

  // Returns the flows that `is_stale` says so of, and those that this leaves as orphans. It is
  // asked about no orphan, and so about no flow whose stage is of rules that are gone.
  std::vector<Record*> FindStale(auto is_stale) {
    std::vector<Record*> records(records_.begin(), records_.end());
    std::ranges::sort(records, {}, [](const Record* record) {
      const Stage* stage = record->flow->verdict.OwnStage();
      return stage != nullptr ? stage->Depth() : 0;
    });
    Parents left = parents_;
    std::vector<Record*> stale;
    for (Record* record : records) {
      if (!IsOrphan(*record, left) && !is_stale(*record)) continue;
      Unlink(*record, left);
      stale.push_back(record);
    }
    return stale;
  }

  // The caller must remove them.
  std::vector<Record*> TakeOrphans() {
    if (!std::exchange(may_have_orphans_, false)) return {};
    return FindStale([](const Record& /*record*/) { return false; });
  }

 private:
  using Parents = absl::flat_hash_map<const Stage*, size_t>;

  static bool IsOrphan(const Record& record, const Parents& parents) {
    const Stage* stage = record.flow->verdict.OwnStage();
    return stage != nullptr && !parents.contains(stage);
  }

  // Returns whether it was the last that led to its next stage.
  static bool Unlink(const Record& record, Parents& parents) {
    const Stage* next = record.flow->verdict.NextStage();
    return next != nullptr && --parents[next] == 0 && parents.erase(next) != 0;
  }

  absl::flat_hash_set<Record*> records_;
  Parents parents_;
  bool may_have_orphans_ = false;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FLOWS_STAGE_GRAPH_H_
