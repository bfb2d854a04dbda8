#include "tests/system/harness/calls.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <list>
#include <memory>

#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "tools/client/stub.h"
#include "tools/os/wait.h"

namespace flowtier {
namespace {

void SetDeadline(grpc::ClientContext& context) {
  context.set_deadline(absl::ToChronoTime(absl::Now() + 2 * os::kPatience));
}

std::shared_ptr<grpc::Channel> ChannelWithSmallWindow(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

template <typename Reply>
Replies<Reply> Subscribe(const std::string& address, auto method, const auto& request) {
  struct Call {
    ~Call() { context.TryCancel(); }

    std::unique_ptr<v1::Switch::Stub> stub;
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientReader<Reply>> reader;
  };
  const auto call = std::make_shared<Call>();
  SetDeadline(call->context);
  call->stub = v1::Switch::NewStub(ChannelWithSmallWindow(address));
  call->reader = std::invoke(method, *call->stub, &call->context, request);
  call->reader->WaitForInitialMetadata();
  return [call]() -> absl::StatusOr<Reply> {
    if (Reply reply; call->reader->Read(&reply)) return reply;
    RETURN_IF_ERROR(CallStatus(call->reader->Finish(), call->context));
    return absl::UnavailableError("the stream ended");
  };
}

}  // namespace

Replies<v1::WatchResponse> Watch(const std::string& address, const v1::WatchRequest& request) {
  return Subscribe<v1::WatchResponse>(address, &v1::Switch::Stub::Watch, request);
}

Replies<v1::PacketIn> ReceivePackets(const std::string& address,
                                     const v1::ReceivePacketsRequest& request) {
  return Subscribe<v1::PacketIn>(address, &v1::Switch::Stub::ReceivePackets, request);
}

std::shared_ptr<void> StalledWrite(const std::string& address) {
  struct Call {
    ~Call() { context.TryCancel(); }

    std::unique_ptr<v1::Switch::Stub> stub;
    grpc::ClientContext context;
    v1::WriteResponse response;
    std::unique_ptr<grpc::ClientWriter<v1::WriteRequest>> writer;
  };
  auto call = std::make_shared<Call>();
  SetDeadline(call->context);
  call->stub = v1::Switch::NewStub(ChannelWithSmallWindow(address));
  call->writer = call->stub->WriteStream(&call->context, &call->response);
  return call;
}

std::shared_ptr<void> StalledCalls(const std::string& address, const std::string& method,
                                   int count) {
  struct Call {
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream;
  };
  struct Calls {
    ~Calls() {
      for (Call& call : calls) call.context.TryCancel();
      queue.Shutdown();
      void* tag = nullptr;
      for (bool ok = false; queue.Next(&tag, &ok);) continue;
    }

    grpc::CompletionQueue queue;
    std::list<Call> calls;
  };
  auto all = std::make_shared<Calls>();
  const auto await = [&] {
    void* tag = nullptr;
    bool ok = false;
    all->queue.Next(&tag, &ok);
  };
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  std::shared_ptr<grpc::Channel> channel;
  const grpc::Slice nothing("", 0);
  for (int i = 0; i < count; ++i) {
    if (i % 50 == 0) {
      channel = grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
    }
    Call& call = all->calls.emplace_back();
    SetDeadline(call.context);
    call.stream = grpc::GenericStub(channel).PrepareCall(&call.context, method, &all->queue);
    call.stream->StartCall(&call);
    await();
    call.stream->Write(grpc::ByteBuffer(&nothing, 1), &call);
    await();
  }
  return all;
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
