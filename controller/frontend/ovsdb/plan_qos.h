// The part of a Plan that limits rates: an Interface's policing, and the tables QoS and Queue.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OVSDB_PLAN_QOS_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OVSDB_PLAN_QOS_H_

#include "controller/frontend/ovsdb/plan.h"

namespace flowtier::ovsdb {

// Both need the port's kind, and remark on what it cannot have.
void PlanPolicing(const Row& interface, PortPlan& plan);
void PlanShaping(const Replica& replica, const Row& port, PortPlan& plan);

}  // namespace flowtier::ovsdb

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OVSDB_PLAN_QOS_H_
