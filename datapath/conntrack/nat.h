// Chooses the addresses and ports that a new connection is translated to.

#ifndef FLOWTIER_DATAPATH_CONNTRACK_NAT_H_
#define FLOWTIER_DATAPATH_CONNTRACK_NAT_H_

#include <optional>

#include "absl/functional/function_ref.h"
#include "datapath/conntrack/connection.h"
#include "datapath/model/action.h"

namespace flowtier {

// The tuple that replies to `original` will have: one that is not `taken`. Unset if none is found.
// Without a `nat` side there is only one to try. A host always gets the same address of a range
// while that has ports left. A port that has to be chosen is chosen at random, so that nobody off
// the path can guess it.
std::optional<Tuple> Bind(const Tuple& original, const action::Nat& nat,
                          absl::FunctionRef<bool(const Tuple&)> taken);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_CONNTRACK_NAT_H_
