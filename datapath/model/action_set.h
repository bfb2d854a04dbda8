// An action set, as OpenFlow has it for a packet and for a group's bucket. It holds one action of
// each kind, or any number that set fields, and runs them in a fixed order.

#ifndef FLOWTIER_DATAPATH_MODEL_ACTION_SET_H_
#define FLOWTIER_DATAPATH_MODEL_ACTION_SET_H_

#include <cstdint>
#include <optional>

#include "datapath/model/action.h"

namespace flowtier {

// In the order that they run. Only the first that it has of the last four does.
enum class SetRank : uint8_t {
  kPopVlan,
  kPushVlan,
  kDecTtl,
  kSetField,
  kSetQueue,
  kGroup,
  kOutput,
  kResubmit,
  kCt,
};

// Unset if a set cannot hold it.
std::optional<SetRank> RankInSet(const Action& step);

// The set is kept in running order.
void AddToSet(const Action& step, Actions& set);

// Those of the set that run.
Actions RunningActions(Actions set);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_ACTION_SET_H_
