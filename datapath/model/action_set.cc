#include "datapath/model/action_set.h"

#include <algorithm>

namespace flowtier {
namespace {

template <typename... Kinds>
bool IsAnyOf(const Action& step) {
  return (std::holds_alternative<Kinds>(step) || ...);
}

}  // namespace

std::optional<SetRank> RankInSet(const Action& step) {
  using enum SetRank;
  if (IsAnyOf<action::PopVlan>(step)) return kPopVlan;
  if (IsAnyOf<action::PushVlan>(step)) return kPushVlan;
  if (IsAnyOf<action::DecTtl>(step)) return kDecTtl;
  if (IsAnyOf<action::SetField, action::Move>(step)) return kSetField;
  if (IsAnyOf<action::SetQueue>(step)) return kSetQueue;
  if (IsAnyOf<action::Group>(step)) return kGroup;
  if (IsAnyOf<action::Output, action::InPort, action::Flood, action::All, action::Host,
              action::Normal, action::Controller>(step))
    return kOutput;
  if (IsAnyOf<action::Resubmit>(step)) return kResubmit;
  if (IsAnyOf<action::Ct>(step)) return kCt;
  return std::nullopt;
}

void AddToSet(const Action& step, Actions& set) {
  const std::optional<SetRank> rank = RankInSet(step);
  if (rank != SetRank::kSetField)
    std::erase_if(set, [&](const Action& other) { return RankInSet(other) == rank; });
  set.insert(std::ranges::upper_bound(set, rank, {}, RankInSet), step);
}

Actions RunningActions(Actions set) {
  const auto last = std::ranges::lower_bound(set, std::optional(SetRank::kGroup), {}, RankInSet);
  if (last != set.end()) set.erase(last + 1, set.end());
  return set;
}

}  // namespace flowtier
