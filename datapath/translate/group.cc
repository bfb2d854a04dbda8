#include "datapath/translate/group.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "datapath/model/action_set.h"

namespace flowtier {
namespace {

// To OpenFlow a bucket is a set. Open vSwitch silently leaves out what a set would lose; such a
// bucket runs here as it is written.
Actions InRunningOrder(const Actions& actions) {
  Actions set;
  for (const Action& step : actions) AddToSet(step, set);
  // One action that no set holds may stand in for the output.
  if (!set.empty() && !RankInSet(set.front())) std::ranges::rotate(set, set.begin() + 1);
  const auto is_last = [](const Action& step) {
    return RankInSet(step).value_or(SetRank::kGroup) >= SetRank::kGroup;
  };
  return set.size() == actions.size() && std::ranges::count_if(set, is_last) <= 1 ? set : actions;
}

}  // namespace

Group::Group(GroupSpec spec, absl::FunctionRef<uint64_t(const Actions&)> name)
    : spec_(std::move(spec)) {
  absl::flat_hash_set<uint64_t> seeds;
  for (const Bucket& bucket : spec_.buckets) {
    Member& member = members_.emplace_back();
    member.actions = InRunningOrder(bucket.actions);
    member.seed = ft_mix(bucket.id ? *bucket.id : name(bucket.actions), 1);
    while (!seeds.insert(member.seed).second) member.seed = ft_mix(member.seed, 1);
  }
}

}  // namespace flowtier
