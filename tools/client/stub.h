// The gRPC stub behind a Client, for the calls that it does not wrap, such as ReceivePackets.
//
//   grpc::ClientContext context;
//   auto packets = Stub(client).ReceivePackets(&context, request);

#ifndef FLOWTIER_TOOLS_CLIENT_STUB_H_
#define FLOWTIER_TOOLS_CLIENT_STUB_H_

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <memory>

#include "absl/status/status.h"
#include "flowtier/v1/switch.grpc.pb.h"
#include "tools/client/client.h"

namespace flowtier {

struct Client::Connection {
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<v1::Switch::Stub> stub;
};

// If the daemon was last found to be gone, it first tries for a second to connect again.
v1::Switch::Stub& Stub(const Client& client);

// The outcome of a finished call, with its trailers kept for ErrorReason and ErrorIndex.
absl::Status CallStatus(const grpc::Status& status, const grpc::ClientContext& context);

}  // namespace flowtier

#endif  // FLOWTIER_TOOLS_CLIENT_STUB_H_
