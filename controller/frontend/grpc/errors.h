// The errors that the server itself gives, and how any reaches a client.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_GRPC_ERRORS_H_
#define FLOWTIER_CONTROLLER_FRONTEND_GRPC_ERRORS_H_

#include <grpcpp/server_context.h>

#include "absl/status/status.h"

namespace flowtier {

// What ends the call with this result. An error's reason and index become its trailers.
grpc::Status Finish(grpc::ServerContext* context, const absl::Status& result);

absl::Status ReadOnly();
absl::Status TooMany(int limit, absl::string_view what);
absl::Status TooManyStreams();
absl::Status TooManyWrites();
absl::Status TooManyBytes();

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_GRPC_ERRORS_H_
