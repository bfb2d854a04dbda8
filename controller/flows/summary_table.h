// SummaryTable: the FlowSummary of each flow, by id. Each block of them also has the union of its
// own, so that a search passes over most blocks without reading them. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_FLOWS_SUMMARY_TABLE_H_
#define FLOWTIER_CONTROLLER_FLOWS_SUMMARY_TABLE_H_

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "controller/config/flow_summary.h"

namespace flowtier {

class SummaryTable {
 public:
  using Id = uint32_t;

  // Empty where there is no flow.
  void Set(Id id, const FlowSummary& summary) {
    while (blocks_.size() <= id / kBlock) blocks_.emplace_back();
    Block& block = blocks_[id / kBlock];
    (*block.summaries)[id % kBlock] = summary;
    block.all |= summary;
  }

  // Those that have any of the patterns, with earlier stages first. `yield` may call both methods.
  std::vector<Id> Find(absl::Span<const FlowSummary> patterns, absl::FunctionRef<void()> yield) {
    const auto has_any = [&](const FlowSummary& summary) {
      return std::ranges::any_of(patterns, [&](const auto& each) { return summary.Has(each); });
    };
    std::array<std::vector<Id>, FT_MAX_STAGES> by_depth;
    for (Id first = 0; first / kBlock < blocks_.size(); first += kBlock) {
      Block& block = blocks_[first / kBlock];
      if (!has_any(block.all)) continue;
      FlowSummary all;
      for (Id id = first; const FlowSummary& summary : *block.summaries) {
        if (has_any(summary)) by_depth[summary.Depth()].push_back(id);
        all |= summary;
        ++id;
      }
      block.all = all;
      yield();
    }
    std::vector<Id> ids;
    for (const std::vector<Id>& some : by_depth) ids.insert(ids.end(), some.begin(), some.end());
    return ids;
  }

 private:
  static constexpr Id kBlock = 256;
  using Summaries = std::array<FlowSummary, kBlock>;

  struct Block {
    FlowSummary all;  // It may also have the bits of flows that have gone since the last search.
    std::unique_ptr<Summaries> summaries = std::make_unique<Summaries>();
  };

  std::vector<Block> blocks_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FLOWS_SUMMARY_TABLE_H_
