#include "datapath/translate/group.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"

namespace flowtier {
namespace {

enum class Rank : uint8_t { kPop, kPush, kDecTtl, kSet, kLast };

Rank RankOf(const Action& step) {
  if (std::holds_alternative<action::PopVlan>(step)) return Rank::kPop;
  if (std::holds_alternative<action::PushVlan>(step)) return Rank::kPush;
  if (std::holds_alternative<action::DecTtl>(step)) return Rank::kDecTtl;
  const bool sets =
      std::holds_alternative<action::SetField>(step) || std::holds_alternative<action::Move>(step);
  return sets ? Rank::kSet : Rank::kLast;
}

// To OpenFlow a bucket is a set, which runs in a fixed order and has one of each kind but kSet.
// Open vSwitch silently leaves out the rest; such a bucket runs here as it is written.
Actions InRunningOrder(Actions actions) {
  for (const Rank rank : {Rank::kPop, Rank::kPush, Rank::kDecTtl, Rank::kLast}) {
    if (std::ranges::count(actions, rank, RankOf) > 1) return actions;
  }
  Actions ordered;
  for (const Rank rank : {Rank::kPop, Rank::kPush, Rank::kDecTtl, Rank::kSet, Rank::kLast}) {
    for (Action& step : actions) {
      if (RankOf(step) == rank) ordered.push_back(step);
    }
  }
  return ordered;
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
