#include "tests/system/calls.h"

#include <memory>

#include "absl/time/clock.h"
#include "datapath/status_macros.h"
#include "tools/client/stub.h"
#include "tools/lab/wait.h"

namespace flowtier {
namespace {

void SetDeadline(grpc::ClientContext& context) {
  context.set_deadline(absl::ToChronoTime(absl::Now() + 2 * lab::kPatience));
}

template <typename Reply, typename Start>
Replies<Reply> Subscribe(Start start) {
  struct Call {
    ~Call() { context.TryCancel(); }

    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientReader<Reply>> reader;
  };
  const auto call = std::make_shared<Call>();
  SetDeadline(call->context);
  call->reader = start(&call->context);
  call->reader->WaitForInitialMetadata();
  return [call]() -> absl::StatusOr<Reply> {
    if (Reply reply; call->reader->Read(&reply)) return reply;
    RETURN_IF_ERROR(CallStatus(call->reader->Finish(), call->context));
    return absl::UnavailableError("the stream ended");
  };
}

}  // namespace

Replies<v1::WatchResponse> Watch(const Client& client, const v1::WatchRequest& request) {
  return Subscribe<v1::WatchResponse>(
      [&](grpc::ClientContext* context) { return Stub(client).Watch(context, request); });
}

Replies<v1::PacketIn> ReceivePackets(const Client& client,
                                     const v1::ReceivePacketsRequest& request) {
  return Subscribe<v1::PacketIn>(
      [&](grpc::ClientContext* context) { return Stub(client).ReceivePackets(context, request); });
}

absl::StatusOr<v1::WriteResponse> WriteInParts(const Client& client,
                                               const std::vector<v1::WriteRequest>& parts,
                                               absl::FunctionRef<bool()> go_ahead) {
  grpc::ClientContext context;
  SetDeadline(context);
  v1::WriteResponse response;
  const auto writer = Stub(client).WriteStream(&context, &response);
  for (const v1::WriteRequest& part : parts) writer->Write(part);
  if (go_ahead()) {
    writer->WritesDone();
  } else {
    context.TryCancel();
  }
  RETURN_IF_ERROR(CallStatus(writer->Finish(), context));
  return response;
}

}  // namespace flowtier
