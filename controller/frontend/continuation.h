// What a paused packet takes to its controller and back, in the API's messages.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_CONTINUATION_H_
#define FLOWTIER_CONTROLLER_FRONTEND_CONTINUATION_H_

#include "controller/config/errors.h"
#include "controller/config/transaction.h"
#include "datapath/afxdp/forwarder.h"
#include "datapath/base/status_macros.h"
#include "flowtier/v1/switch.pb.h"
#include "proto/codec.h"

namespace flowtier {

// Into a PacketIn or a SendPacketRequest.
void EncodeContinuation(const PacketInContext& context, auto& message) {
  for (const FieldValue value : context.stack)
    message.add_stack(EncodeAddress(value, sizeof(value)));
  for (const auto& [table, cookie, owner, actions] : context.continuation) {
    v1::PausedActions& paused = *message.add_continuation();
    paused.set_table(table);
    paused.set_cookie(cookie);
    paused.set_owner(owner);
    *paused.mutable_actions() = EncodeActions(actions);
  }
}

inline absl::Status DecodeContinuation(const v1::SendPacketRequest& request, PortResolver ports,
                                       Injection& how) {
  for (const v1::PausedActions& paused : request.continuation()) {
    if (paused.table() > kMaxTable)
      return InvalidError("continuation: the last table is ", kMaxTable);
    const std::string owner = paused.owner().empty() ? "cli" : paused.owner();
    RETURN_IF_ERROR(ValidateOwner(owner));
    ASSIGN_OR_RETURN(Actions actions, DecodeActions(paused.actions(), ports));
    how.continuation.push_back(
        {static_cast<uint8_t>(paused.table()), paused.cookie(), owner, std::move(actions)});
  }
  for (const std::string& value : request.stack()) {
    if (value.size() > sizeof(FieldValue))
      return InvalidError("stack: a value has at most 16 bytes");
    how.stack.push_back(DecodeAddress(value));
  }
  return absl::OkStatus();
}

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_CONTINUATION_H_
