// What the switch writes to the database: the columns of status and statistics.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OVSDB_REPORT_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OVSDB_REPORT_H_

#include <set>
#include <string>

#include "controller/frontend/ovsdb/reconciler.h"

namespace flowtier::ovsdb {

// Whether the switch writes a column of that name, or at least never reads one.
bool IsStatusColumn(const std::string& column);

// The operations that bring the database up to date with a plan as it has turned out. Only a
// `periodic` report has what changes all the time.
Json Report(const Replica& replica, const Plan& outcome, Switch& the_switch,
            const Reconciler& reconciler, bool periodic);

// A line for each remark, for the log.
struct LogLines {
  static LogLines Of(const Plan& outcome);

  std::set<std::string> errors;
  std::set<std::string> notes;
};

}  // namespace flowtier::ovsdb

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OVSDB_REPORT_H_
