// WriteEvents: what watchers are told of one write, in an order in which it could be applied one by
// one.

#ifndef FLOWTIER_CONTROLLER_SWITCH_WRITE_EVENTS_H_
#define FLOWTIER_CONTROLLER_SWITCH_WRITE_EVENTS_H_

#include <deque>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "controller/switch/dataplane.h"

namespace flowtier {

// Why some rules have gone, if not by being deleted.
using Causes = absl::flat_hash_map<const Rule*, Event::Type>;

class WriteEvents {
 public:
  // It does the part that takes time for each rule.
  WriteEvents(const Transaction& transaction, const Causes& causes);

  // Once, as the write is published.
  void Log(const Transaction& transaction, const Dataplane& dataplane, EventLog& log);

 private:
  std::optional<std::vector<Event>> rules_;  // Unset if they are more than the log holds.
  std::deque<Event> displaced_;              // Not to be freed under the controller's lock.
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_WRITE_EVENTS_H_
