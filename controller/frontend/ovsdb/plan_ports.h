// The part of a Plan that comes from the tables Port and Interface.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OVSDB_PLAN_PORTS_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OVSDB_PLAN_PORTS_H_

#include "controller/frontend/ovsdb/plan.h"

namespace flowtier::ovsdb {

// What the switch calls it: a bond has the Port's name, and any other port its Interface's.
std::string NameOfPort(const Replica& replica, const Row& port);

std::vector<PortPlan> PlanPorts(const Replica& replica, const Row& bridge);

}  // namespace flowtier::ovsdb

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OVSDB_PLAN_PORTS_H_
