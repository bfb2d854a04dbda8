#include "controller/api/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>

#include "controller/api/service.h"
#include "controller/errors.h"
#include "flowtier/v1/switch.grpc.pb.h"

namespace flowtier {
namespace {

using grpc::ServerContext;
using grpc::ServerWriter;

// The message travels in a trailer, percent-encoded, and clients refuse trailers above 8 KB.
constexpr size_t kMaxMessage = 2000;

std::string DefaultReason(const absl::Status& status) {
  return absl::IsInvalidArgument(status) ? "INVALID" : absl::StatusCodeToString(status.code());
}

grpc::Status Finish(ServerContext* context, const absl::Status& result) {
  if (result.ok()) return grpc::Status::OK;
  WithReason(result, DefaultReason(result))
      .ForEachPayload([&](absl::string_view key, const absl::Cord& value) {
        context->AddTrailingMetadata(std::string(key), std::string(value));
      });
  return {static_cast<grpc::StatusCode>(result.code()),
          std::string(result.message().substr(0, kMaxMessage))};
}

template <typename Reply>
grpc::Status Finish(ServerContext* context, absl::StatusOr<Reply> result, Reply* reply) {
  if (!result.ok()) return Finish(context, result.status());
  *reply = *std::move(result);
  return grpc::Status::OK;
}

template <typename Message>
class GrpcStream final : public ReplyStream<Message> {
 public:
  GrpcStream(ServerContext* context, ServerWriter<Message>* writer)
      : context_(context), writer_(writer) {}

  void Begin() override { writer_->SendInitialMetadata(); }
  bool Send(const Message& message) override { return writer_->Write(message); }
  bool Open() const override { return !context_->IsCancelled(); }

 private:
  ServerContext* context_;
  ServerWriter<Message>* writer_;
};

class GrpcService final : public v1::Switch::Service {
 public:
  explicit GrpcService(Switch& target) : service_(target) {}

  grpc::Status GetStatus(ServerContext* context, const v1::GetStatusRequest* /*request*/,
                         v1::GetStatusResponse* reply) override {
    return Finish(context, service_.GetStatus(), reply);
  }

  grpc::Status GetCapabilities(ServerContext* /*context*/,
                               const v1::GetCapabilitiesRequest* /*request*/,
                               v1::GetCapabilitiesResponse* reply) override {
    *reply = flowtier::Service::GetCapabilities();
    return grpc::Status::OK;
  }

  grpc::Status Write(ServerContext* context, const v1::WriteRequest* request,
                     v1::WriteResponse* reply) override {
    return Finish(context, service_.Write(*request), reply);
  }

  grpc::Status WriteStream(ServerContext* context, grpc::ServerReader<v1::WriteRequest>* reader,
                           v1::WriteResponse* reply) override {
    v1::WriteRequest first;
    std::vector<std::string> more;
    // Read also fails on a message that cannot be parsed, just as at the end.
    bool complete = reader->Read(&first) && first.last();
    for (v1::WriteRequest next; reader->Read(&next); more.push_back(next.SerializeAsString())) {
      if (complete) return Finish(context, InvalidError("a message follows the one with `last`"));
      complete = next.last();
      next.clear_last();
    }
    if (context->IsCancelled()) return grpc::Status::CANCELLED;
    if (!complete) {
      return Finish(
          context,
          InvalidError(
              "the stream ended, or had a message that cannot be parsed, before one with `last`"));
    }
    return Finish(context, service_.Write(first, more), reply);
  }

  grpc::Status Teardown(ServerContext* context, const v1::TeardownRequest* /*request*/,
                        v1::TeardownResponse* reply) override {
    return Finish(context, service_.Teardown(), reply);
  }

  grpc::Status SendPacket(ServerContext* context, const v1::SendPacketRequest* request,
                          v1::SendPacketResponse* reply) override {
    return Finish(context, service_.SendPacket(*request), reply);
  }

  grpc::Status Explain(ServerContext* context, const v1::ExplainRequest* request,
                       v1::ExplainResponse* reply) override {
    return Finish(context, service_.Explain(*request), reply);
  }

#define STREAMING_CALL(Name, Reply)                                           \
  grpc::Status Name(ServerContext* context, const v1::Name##Request* request, \
                    ServerWriter<v1::Reply>* writer) override {               \
    GrpcStream<v1::Reply> stream(context, writer);                            \
    return Finish(context, service_.Stream(*request, stream));                \
  }
  STREAMING_CALL(ListBridges, ListBridgesResponse)
  STREAMING_CALL(ListPorts, ListPortsResponse)
  STREAMING_CALL(ListRules, ListRulesResponse)
  STREAMING_CALL(ListFlows, ListFlowsResponse)
  STREAMING_CALL(Watch, WatchResponse)
  STREAMING_CALL(ReceivePackets, PacketIn)
#undef STREAMING_CALL

 private:
  flowtier::Service service_;
};

class GrpcServer final : public Server {
 public:
  GrpcServer(Switch& target, const std::string& address) : service_(target) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    server_ = grpc::ServerBuilder()
                  .AddListeningPort(address, grpc::InsecureServerCredentials())
                  .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
                  .SetMaxReceiveMessageSize(Service::kMaxRequestBytes)
                  .RegisterService(&service_)
                  .BuildAndStart();
  }

  ~GrpcServer() override {
    if (Listening())
      server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(200));
  }

  bool Listening() const { return server_ != nullptr; }

 private:
  GrpcService service_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Switch& target, const std::string& address) {
  auto server = std::make_unique<GrpcServer>(target, address);
  if (server->Listening()) return server;
  return absl::UnavailableError(
      absl::StrCat("cannot listen on ", address, "; is it in use, or not this host's?"));
}

}  // namespace flowtier
