// StageGraph: which flows belong to a stage after the first, and which lead to one. A flow of a
// stage that none leads to is an orphan, which no packet can reach. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_FLOWS_STAGE_GRAPH_H_
#define FLOWTIER_CONTROLLER_FLOWS_STAGE_GRAPH_H_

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
    const Verdict& verdict = record.flow->verdict;
    if (const Stage* next = verdict.NextStage()) ++nodes_[next].parents;
    if (const Stage* own = verdict.OwnStage()) nodes_[own].flows.insert(&record);
    Review(verdict);
  }

  void Remove(Record& record) {
    const Verdict& verdict = record.flow->verdict;
    if (const Stage* next = verdict.NextStage()) --nodes_[next].parents;
    if (const Stage* own = verdict.OwnStage()) nodes_[own].flows.erase(&record);
    Review(verdict);
  }

  bool Empty() const { return nodes_.empty(); }

  bool IsOrphan(const Record& record) const {
    return orphaned_.contains(record.flow->verdict.OwnStage());
  }

  // Removing them may make more.
  std::vector<Record*> Orphans() const {
    std::vector<Record*> orphans;
    for (const Stage* stage : orphaned_) {
      const auto& flows = nodes_.at(stage).flows;
      orphans.insert(orphans.end(), flows.begin(), flows.end());
    }
    return orphans;
  }

 private:
  struct Node {
    size_t parents = 0;
    absl::flat_hash_set<Record*> flows;
  };

  void Review(const Verdict& verdict) {
    for (const Stage* stage : {verdict.OwnStage(), verdict.NextStage()}) {
      if (stage == nullptr) continue;
      const Node& node = nodes_.at(stage);
      orphaned_.erase(stage);
      if (node.parents > 0) continue;
      node.flows.empty() ? void(nodes_.erase(stage)) : void(orphaned_.insert(stage));
    }
  }

  absl::flat_hash_map<const Stage*, Node> nodes_;
  absl::flat_hash_set<const Stage*> orphaned_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FLOWS_STAGE_GRAPH_H_
