// Actions and instructions, to the model's and back. A rule comes back as Open vSwitch would give
// it, in whichever version is asked for.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_ACTIONS_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_ACTIONS_H_

#include "absl/status/statusor.h"
#include "controller/frontend/openflow/codec/protocol.h"
#include "datapath/model/action.h"

namespace flowtier::openflow {

// Each action by itself; ValidateActions checks them as a list. OpenFlow 1.0 has actions in place
// of instructions.
absl::StatusOr<Actions> ReadActions(absl::string_view bytes, Version version);
absl::StatusOr<Actions> ReadInstructions(absl::string_view bytes, Version version);

// They leave out what the version cannot say. `match` is that of the actions' rule, if any.
void WriteActions(Writer& out, const Actions& actions, Version version, const Match& match = {});
void WriteInstructions(Writer& out, const Actions& actions, Version version, const Match& match);

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_ACTIONS_H_
