#include "controller/frontend/grpc/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/resource_quota.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/synchronization/mutex.h"
#include "controller/config/errors.h"
#include "controller/frontend/grpc/errors.h"
#include "controller/frontend/grpc/health.h"
#include "controller/frontend/grpc/quota.h"
#include "controller/frontend/grpc/stalls.h"
#include "controller/frontend/grpc/unary_writes.h"
#include "datapath/base/mutex.h"
#include "datapath/base/status_macros.h"
#include "flowtier/v1/switch.grpc.pb.h"
#include "proto/scratch.h"

namespace flowtier {
namespace {

using flowtier::Finish;
using grpc::ServerContext;
using grpc::ServerWriter;

// For an address that takes no writes.
constexpr int kMaxQuestionBytes = 1 << 20;
// Each call but `Write` has a thread while it runs. Those that wait for their clients can have only
// some of them, and gRPC itself refuses calls beyond the rest.
constexpr int kMaxUnseenWaits = 256;
constexpr int kMaxThreads = Service::kMaxStreams + Health::kMaxWatches + kMaxUnseenWaits + 256;
// Beyond so many, a thread ends with its call, and the next call must start one.
constexpr int kMaxIdleThreads = 32;
// Of messages on their way in or out. Beyond it, gRPC closes calls.
constexpr size_t kMaxBufferedBytes = 1 << 30;
constexpr absl::Duration kStalledAfter = absl::Seconds(2);
// A client that has been silent for so long is pinged, and dropped unless it answers in time.
constexpr int kPingAfterMs = 10'000;
constexpr int kPingTimeoutMs = 20'000;

template <typename Reply>
grpc::Status Finish(ServerContext* context, absl::StatusOr<Reply> result, Reply* reply) {
  if (!result.ok()) return Finish(context, result.status());
  *reply = *std::move(result);
  return grpc::Status::OK;
}

std::shared_ptr<grpc::ServerCredentials> Credentials(const std::optional<TlsOptions>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->client_authority;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
  return grpc::SslServerCredentials(options);
}

template <typename Message>
class GrpcStream final : public ReplyStream<Message> {
 public:
  GrpcStream(ServerContext* context, ServerWriter<Message>* writer, Quota::Loan& loan,
             Mutex& gathering)
      : context_(context), writer_(writer), loan_(loan), gathering_(gathering) {}

  void Begin() override { writer_->SendInitialMetadata(); }
  bool Send(const Message& message) override {
    return loan_.AwaitClient([&] { return writer_->Write(message); });
  }
  // One at a time, since the size of a list is known only once it is in memory.
  absl::Status Gather(absl::FunctionRef<absl::StatusOr<int64_t>()> gather) override {
    const MutexLock lock(gathering_);
    if (!Open()) return absl::CancelledError();
    ASSIGN_OR_RETURN(const int64_t bytes, gather());
    return loan_.Take({.bytes = bytes}) ? absl::OkStatus() : TooManyBytes();
  }
  void LetGo() override { loan_.ReturnBytes(); }
  bool Open() const override { return !context_->IsCancelled(); }

 private:
  ServerContext* context_;
  ServerWriter<Message>* writer_;
  Quota::Loan& loan_;
  Mutex& gathering_;
};

class GrpcService final : public UnaryWrites::Method {
 public:
  GrpcService(flowtier::Service& service, const Listener& listener)
      : service_(service), listener_(listener) {}

  std::unique_ptr<UnaryWrites> ServeWrites(grpc::ServerCompletionQueue& queue) {
    return std::make_unique<UnaryWrites>(service_, *this, queue, quota_,
                                         std::bind_front(&GrpcService::MayWrite, this));
  }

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

  grpc::Status WriteStream(ServerContext* context, grpc::ServerReader<v1::WriteRequest>* reader,
                           v1::WriteResponse* reply) override {
    if (!MayWrite(*context)) return Finish(context, ReadOnly());
    Quota::Loan loan(quota_, CancellerOf(*context));
    if (!loan.Take({.streams = 1})) return Finish(context, TooManyStreams());
    // It also fails on a message that cannot be parsed, just as at the end.
    const auto read = [&](v1::WriteRequest& part) {
      return loan.AwaitClient([&] { return reader->Read(&part); });
    };
    const auto hold = [&](const v1::WriteRequest& part) {
      const auto bytes = static_cast<int64_t>(part.ByteSizeLong() + sizeof(std::string));
      return loan.Take({.bytes = bytes})
                 ? CheckRoomForWrite(flowtier::Service::kParsedGrowth * bytes)
                 : TooManyBytes();
    };
    v1::WriteRequest first;
    std::vector<std::string> more;
    bool complete = read(first) && first.last();
    if (const absl::Status held = hold(first); !held.ok()) return Finish(context, held);
    for (Scratch<v1::WriteRequest> scratch;;) {
      v1::WriteRequest& next = scratch.Next();
      if (!read(next)) break;
      if (complete) return Finish(context, InvalidError("a message follows the one with `last`"));
      if (const absl::Status held = hold(next); !held.ok()) return Finish(context, held);
      complete = next.last();
      next.clear_last();
      more.push_back(next.SerializeAsString());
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
    if (!MayWrite(*context)) return Finish(context, ReadOnly());
    return Finish(context, service_.Teardown(), reply);
  }

  grpc::Status SendPacket(ServerContext* context, const v1::SendPacketRequest* request,
                          v1::SendPacketResponse* reply) override {
    if (!MayWrite(*context)) return Finish(context, ReadOnly());
    return Finish(context, service_.SendPacket(*request), reply);
  }

  grpc::Status FlushConnections(ServerContext* context, const v1::FlushConnectionsRequest* request,
                                v1::FlushResponse* reply) override {
    if (!MayWrite(*context)) return Finish(context, ReadOnly());
    return Finish(context, service_.Flush(*request), reply);
  }

  grpc::Status FlushStations(ServerContext* context, const v1::FlushStationsRequest* request,
                             v1::FlushResponse* reply) override {
    if (!MayWrite(*context)) return Finish(context, ReadOnly());
    return Finish(context, service_.Flush(*request), reply);
  }

  grpc::Status Explain(ServerContext* context, const v1::ExplainRequest* request,
                       v1::ExplainResponse* reply) override {
    return Finish(context, service_.Explain(*request), reply);
  }

  // Packets' contents are not for every reader.
  grpc::Status ReceivePackets(ServerContext* context, const v1::ReceivePacketsRequest* request,
                              ServerWriter<v1::PacketIn>* writer) override {
    return MayWrite(*context) ? Stream(context, *request, writer) : Finish(context, ReadOnly());
  }
  grpc::Status Capture(ServerContext* context, const v1::CaptureRequest* request,
                       ServerWriter<v1::CaptureResponse>* writer) override {
    return MayWrite(*context) ? Stream(context, *request, writer) : Finish(context, ReadOnly());
  }
  grpc::Status ListTalkers(ServerContext* context, const v1::ListTalkersRequest* request,
                           ServerWriter<v1::ListTalkersResponse>* writer) override {
    return MayWrite(*context) ? Stream(context, *request, writer) : Finish(context, ReadOnly());
  }

#define STREAMING_CALL(Name, Reply)                                           \
  grpc::Status Name(ServerContext* context, const v1::Name##Request* request, \
                    ServerWriter<v1::Reply>* writer) override {               \
    return Stream(context, *request, writer);                                 \
  }
  STREAMING_CALL(ListBridges, ListBridgesResponse)
  STREAMING_CALL(ListPorts, ListPortsResponse)
  STREAMING_CALL(ListRules, ListRulesResponse)
  STREAMING_CALL(ListResources, ListResourcesResponse)
  STREAMING_CALL(ListConnections, ListConnectionsResponse)
  STREAMING_CALL(ListStations, ListStationsResponse)
  STREAMING_CALL(ListMemberships, ListMembershipsResponse)
  STREAMING_CALL(ParseRules, ParseRulesResponse)
  STREAMING_CALL(ListFlows, ListFlowsResponse)
  STREAMING_CALL(Watch, WatchResponse)
#undef STREAMING_CALL

 private:
  bool MayWrite(const ServerContext& context) const {
    if (listener_.read_only) return false;
    if (!listener_.tls || listener_.tls->writers.empty()) return true;
    // Its alternative names or, if it has none, its common name.
    return std::ranges::any_of(context.auth_context()->GetPeerIdentity(),
                               [&](const grpc::string_ref& name) {
                                 return listener_.tls->writers.contains({name.data(), name.size()});
                               });
  }

  // A stream has a thread for as long as its caller likes, so their number is limited. Other calls
  // are not held up by them.
  template <typename Request, typename Reply>
  grpc::Status Stream(ServerContext* context, const Request& request, ServerWriter<Reply>* writer) {
    Quota::Loan loan(quota_, CancellerOf(*context));
    if (!loan.Take({.streams = 1})) return Finish(context, TooManyStreams());
    GrpcStream<Reply> stream(context, writer, loan, gathering_);
    return Finish(context, service_.Stream(request, stream));
  }

  flowtier::Service& service_;
  const Listener listener_;
  Quota quota_{{flowtier::Service::kMaxStreams, flowtier::Service::kMaxStreamedBytes},
               kStalledAfter};
  Mutex gathering_;  // Guards no data. It is held while a list is gathered.
};

class GrpcServer final : public Server {
 public:
  GrpcServer(Service& service, const Listener& listener) : service_(service, listener) {
    // Some builds of Abseil look for a deadlock at each of gRPC's locks.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>>
        interceptors;
    interceptors.push_back(LimitUnseenWaits(kMaxUnseenWaits, UnaryWrites::kMethodName));
    builder.experimental().SetInterceptorCreators(std::move(interceptors));
    // Clients may ping as often as they like. A ping costs less than any call.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    // The kernel closes a Unix socket whose process has died, but nobody speaks for a dead host.
    if (!absl::StartsWith(listener.address, "unix:")) {
      builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kPingAfterMs)
          .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs)
          .AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1)
          .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    }
    queue_ = builder.AddCompletionQueue();
    server_ =
        builder.AddListeningPort(listener.address, Credentials(listener.tls))
            .AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, Service::kMaxCallsPerConnection)
            .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
            .SetMaxReceiveMessageSize(listener.read_only ? kMaxQuestionBytes
                                                         : Service::kMaxRequestBytes)
            .SetResourceQuota(
                grpc::ResourceQuota().SetMaxThreads(kMaxThreads).Resize(kMaxBufferedBytes))
            .SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, kMaxIdleThreads)
            .RegisterService(&service_)
            .RegisterService(&health_)
            .BuildAndStart();
    if (Listening()) writes_ = service_.ServeWrites(*queue_);
  }

  ~GrpcServer() override {
    if (!Listening()) return;
    health_.StopServing();
    server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(200));
  }

  bool Listening() const { return server_ != nullptr; }

 private:
  GrpcService service_;
  Health health_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<UnaryWrites> writes_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Service& service, const Listener& listener) {
  auto server = std::make_unique<GrpcServer>(service, listener);
  if (server->Listening()) return server;
  return absl::UnavailableError(absl::StrCat(
      "cannot listen on ", listener.address, "; is it in use, or not this host's?",
      listener.tls ? " Or are the --tls files not PEM, or not a certificate and its key?" : ""));
}

}  // namespace flowtier
