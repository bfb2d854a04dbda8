// The answers to multipart requests.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_QUERIES_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_QUERIES_H_

#include "controller/frontend/openflow/bridge.h"
#include "controller/frontend/openflow/channel.h"

namespace flowtier::openflow {

// `in` has the rest of the request. The caller finishes the reply.
absl::Status Answer(Multipart kind, Reader& in, Bridge& bridge, Channel& channel,
                    MultipartReply& reply);

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_QUERIES_H_
