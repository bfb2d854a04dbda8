// Keeps clients that have stalled from holding on to the server's threads.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_GRPC_STALLS_H_
#define FLOWTIER_CONTROLLER_FRONTEND_GRPC_STALLS_H_

#include <grpcpp/server_context.h>
#include <grpcpp/support/server_interceptor.h>

#include <functional>
#include <memory>
#include <string_view>

namespace flowtier {

// Ends the call with an error that says why. Any thread may use it, also once the call has ended.
std::function<void()> CancellerOf(grpc::ServerContextBase& context);

// A thread also waits for its client where no handler can see it: while a unary call's reply is
// sent, and all through a reflection stream. This ends the oldest such wait beyond `most`, in
// calls of any method but that one.
std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> LimitUnseenWaits(
    int most, std::string_view except);

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_GRPC_STALLS_H_
