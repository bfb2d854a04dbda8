// What OpenFlow's requests mean for a transaction.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_STAGING_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_STAGING_H_

#include "controller/frontend/openflow/bridge.h"

namespace flowtier::openflow {

// A packet-out is only checked.
absl::Status Stage(const Mod& mod, Bridge& bridge, Transaction& transaction);

// Gives the failure of a mod's write the code that suits both.
absl::Status WithCodeFor(const Mod& mod, const absl::Status& status);

// The table of Geneve options, which has room for one.
absl::Status ChangeOptionTable(const Message& message, Bridge& bridge);
void WriteOptionTable(Writer& out, const Bridge& bridge);

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_STAGING_H_
