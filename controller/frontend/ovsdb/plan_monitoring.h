// The part of a Plan that comes from the tables Mirror, sFlow, IPFIX and Flow_Sample_Collector_Set.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OVSDB_PLAN_MONITORING_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OVSDB_PLAN_MONITORING_H_

#include "controller/frontend/ovsdb/plan.h"

namespace flowtier::ovsdb {

// Adds the bridge's mirrors and exports. One that is not valid is left out, and remarked on.
void PlanMonitoring(const Replica& replica, const Row& bridge, BridgePlan& plan);

}  // namespace flowtier::ovsdb

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OVSDB_PLAN_MONITORING_H_
