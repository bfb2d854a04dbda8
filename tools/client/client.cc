#include "tools/client/client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>

#include <chrono>

#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "datapath/base/status_macros.h"
#include "proto/scratch.h"
#include "tools/client/address.h"
#include "tools/client/stub.h"
#include "tools/client/tls.h"

namespace flowtier {
namespace {

using SwitchStub = v1::Switch::Stub;

constexpr char kReasonKey[] = "flowtier-reason";
constexpr char kIndexKey[] = "flowtier-index";

// Small enough that a parsed message stays in the processor's cache.
constexpr size_t kChunkBytes = 128 << 10;
constexpr std::chrono::seconds kConnectTimeout{10};

// During a call, a daemon that has been silent for so long is pinged, and must answer in time.
constexpr int kPingAfterMs = 10'000;
constexpr int kPingTimeoutMs = 20'000;

grpc::ChannelArguments ChannelOptions(absl::string_view target) {
  grpc::ChannelArguments options;
  // An $http_proxy is meant for the web, and cannot reach a local socket.
  options.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Find a restarted daemon promptly, whatever other clients in this process have seen.
  options.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  options.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  options.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  options.SetMaxReceiveMessageSize(-1);
  // The kernel closes a Unix socket whose process has died, but nobody speaks for a dead host.
  if (!absl::StartsWith(target, "unix:")) {
    options.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingAfterMs);
    options.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMs);
    options.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  return options;
}

// Unlike WaitForConnected, gives up when the first attempt fails.
bool Connects(grpc::Channel& channel) {
  const auto deadline = std::chrono::system_clock::now() + kConnectTimeout;
  for (;;) {
    const grpc_connectivity_state state = channel.GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY) return true;
    if (state != GRPC_CHANNEL_IDLE && state != GRPC_CHANNEL_CONNECTING) return false;
    if (!channel.WaitForStateChange(state, deadline)) return false;
  }
}

template <typename Request, typename Response>
absl::StatusOr<Response> Call(SwitchStub& stub,
                              grpc::Status (SwitchStub::*method)(grpc::ClientContext*,
                                                                 const Request&, Response*),
                              const Request& request) {
  grpc::ClientContext context;
  Response response;
  RETURN_IF_ERROR(CallStatus((stub.*method)(&context, request, &response), context));
  return response;
}

template <typename Request, typename Response>
using ListMethod = std::unique_ptr<grpc::ClientReader<Response>> (SwitchStub::*)(
    grpc::ClientContext*, const Request&);

template <typename Request, typename Response>
absl::Status ForEachPart(SwitchStub& stub, ListMethod<Request, Response> method,
                         const Request& request, auto visit) {
  grpc::ClientContext context;
  const auto reader = (stub.*method)(&context, request);
  absl::Status status;
  for (Response part; status.ok() && reader->Read(&part);) status = visit(part);
  if (!status.ok()) context.TryCancel();
  status.Update(CallStatus(reader->Finish(), context));
  return status;
}

template <typename Request, typename Response>
absl::StatusOr<Response> List(SwitchStub& stub, ListMethod<Request, Response> method,
                              const Request& request) {
  Response whole;
  RETURN_IF_ERROR(ForEachPart(stub, method, request, [&](const Response& part) {
    whole.MergeFrom(part);
    return absl::OkStatus();
  }));
  return whole;
}

}  // namespace

// Calls on a failed channel fail at once, and so never drive its attempts to connect. gRPC itself
// does that only every five seconds.
SwitchStub& Stub(const Client& client) {
  grpc::Channel& channel = *client.connection().channel;
  if (channel.GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_TRANSIENT_FAILURE) {
    grpc::experimental::ChannelResetConnectionBackoff(&channel);
    channel.WaitForConnected(std::chrono::system_clock::now() + std::chrono::seconds(1));
  }
  return *client.connection().stub;
}

absl::Status CallStatus(const grpc::Status& status, const grpc::ClientContext& context) {
  if (status.ok()) return absl::OkStatus();
  absl::Status result(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  for (const auto& [key, value] : context.GetServerTrailingMetadata()) {
    if (key != kReasonKey && key != kIndexKey) continue;
    result.SetPayload({key.data(), key.size()},
                      absl::Cord(absl::string_view(value.data(), value.size())));
  }
  // Without a reason, the error is the transport's and not the daemon's.
  const bool lost = absl::IsUnavailable(result) && ErrorReason(result).empty();
  return lost ? WithContext(result, "lost the connection to flowtierd") : result;
}

std::string ErrorReason(const absl::Status& status) {
  return std::string(status.GetPayload(kReasonKey).value_or(absl::Cord()));
}

std::optional<size_t> ErrorIndex(const absl::Status& status) {
  const std::string text(status.GetPayload(kIndexKey).value_or(absl::Cord()));
  size_t index = 0;
  return absl::SimpleAtoi(text, &index) ? std::optional(index) : std::nullopt;
}

absl::StatusOr<Client> Client::Connect(const std::string& address,
                                       const std::optional<ClientTls>& tls) {
  ASSIGN_OR_RETURN(const std::string target, CheckAddress(address));
  // Some builds of Abseil look for a deadlock at each of gRPC's locks.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  ASSIGN_OR_RETURN(const auto credentials, tls && !absl::StartsWith(target, "unix:")
                                               ? TlsCredentials(*tls)
                                               : grpc::InsecureChannelCredentials());
  auto connection = std::make_shared<Connection>();
  connection->channel = grpc::CreateCustomChannel(target, credentials, ChannelOptions(target));
  if (!Connects(*connection->channel)) {
    return absl::UnavailableError(absl::StrCat(
        "no daemon answers at ", address, "; check that flowtierd runs and listens there",
        absl::StartsWith(target, "unix:") ? ""
        : tls                             ? ", and that each side trusts the other's certificate"
                                          : ", and whether it needs TLS"));
  }
  connection->stub = v1::Switch::NewStub(connection->channel);
  return Client(std::move(connection));
}

void Client::KeepUntilExit() const {
  [[maybe_unused]] static auto* volatile kept = new auto(connection_);
}

absl::StatusOr<v1::GetStatusResponse> Client::GetStatus() const {
  return Call(Stub(*this), &SwitchStub::GetStatus, {});
}

absl::StatusOr<v1::GetCapabilitiesResponse> Client::GetCapabilities() const {
  return Call(Stub(*this), &SwitchStub::GetCapabilities, {});
}

absl::StatusOr<v1::WriteResponse> Client::Write(const v1::WriteRequest& request) const {
  if (request.ByteSizeLong() <= kChunkBytes) return Call(Stub(*this), &SwitchStub::Write, request);
  v1::WriteRequest options = request;
  google::protobuf::RepeatedPtrField<v1::Update> updates;
  updates.Swap(options.mutable_updates());
  return Write(options, updates.size(), [&](size_t index, v1::Update& update) {
    update = std::move(updates[static_cast<int>(index)]);
  });
}

absl::StatusOr<v1::WriteResponse> Client::Write(const v1::WriteRequest& request, size_t count,
                                                UpdateMaker make) const {
  size_t next = 0;
  Scratch<v1::WriteRequest> scratch;
  const auto next_part = [&](const v1::WriteRequest& options) -> v1::WriteRequest& {
    v1::WriteRequest& part = scratch.Next();
    part.MergeFrom(options);
    for (size_t bytes = 0; next < count && bytes < kChunkBytes; ++next) {
      v1::Update& update = *part.add_updates();
      make(next, update);
      bytes += update.ByteSizeLong() + 2;  // With its tag and length.
    }
    return part;
  };
  v1::WriteRequest* part = &next_part(request);
  if (next == count) return Call(Stub(*this), &SwitchStub::Write, *part);

  grpc::ClientContext context;
  v1::WriteResponse response;
  const auto writer = Stub(*this).WriteStream(&context, &response);
  while (writer->Write(*part)) {  // If it fails, the call is over and Finish says why.
    if (next == count) {
      writer->WritesDone();
      break;
    }
    part = &next_part({});
    part->set_last(next == count);
  }
  RETURN_IF_ERROR(CallStatus(writer->Finish(), context));
  return response;
}

absl::StatusOr<v1::TeardownResponse> Client::Teardown() const {
  return Call(Stub(*this), &SwitchStub::Teardown, {});
}

absl::StatusOr<v1::FlushResponse> Client::FlushConnections(
    const v1::FlushConnectionsRequest& request) const {
  return Call(Stub(*this), &SwitchStub::FlushConnections, request);
}

absl::StatusOr<v1::FlushResponse> Client::FlushStations(
    const v1::FlushStationsRequest& request) const {
  return Call(Stub(*this), &SwitchStub::FlushStations, request);
}

absl::Status Client::SendPacket(const v1::SendPacketRequest& request) const {
  return Call(Stub(*this), &SwitchStub::SendPacket, request).status();
}

absl::StatusOr<v1::ExplainResponse> Client::Explain(const v1::ExplainRequest& request) const {
  return Call(Stub(*this), &SwitchStub::Explain, request);
}

absl::Status Client::Watch(const v1::WatchRequest& request,
                           absl::FunctionRef<absl::Status(const v1::WatchResponse&)> visit) const {
  return ForEachPart(Stub(*this), &SwitchStub::Watch, request, visit);
}

absl::Status Client::Capture(
    const v1::CaptureRequest& request,
    absl::FunctionRef<absl::Status(const v1::CaptureResponse&)> visit) const {
  return ForEachPart(Stub(*this), &SwitchStub::Capture, request, visit);
}

absl::StatusOr<v1::ListBridgesResponse> Client::ListBridges(
    const v1::ListBridgesRequest& request) const {
  return List(Stub(*this), &SwitchStub::ListBridges, request);
}

absl::StatusOr<v1::ListPortsResponse> Client::ListPorts(const v1::ListPortsRequest& request) const {
  return List(Stub(*this), &SwitchStub::ListPorts, request);
}

absl::StatusOr<v1::ListRulesResponse> Client::ListRules(const v1::ListRulesRequest& request) const {
  return List(Stub(*this), &SwitchStub::ListRules, request);
}

absl::StatusOr<v1::ListResourcesResponse> Client::ListResources(
    const v1::ListResourcesRequest& request) const {
  return List(Stub(*this), &SwitchStub::ListResources, request);
}

absl::StatusOr<v1::ListConnectionsResponse> Client::ListConnections(
    const v1::ListConnectionsRequest& request) const {
  return List(Stub(*this), &SwitchStub::ListConnections, request);
}

absl::StatusOr<v1::ListStationsResponse> Client::ListStations(
    const v1::ListStationsRequest& request) const {
  return List(Stub(*this), &SwitchStub::ListStations, request);
}

absl::StatusOr<v1::ListMembershipsResponse> Client::ListMemberships(
    const v1::ListMembershipsRequest& request) const {
  return List(Stub(*this), &SwitchStub::ListMemberships, request);
}

absl::StatusOr<v1::ListTalkersResponse> Client::ListTalkers(
    const v1::ListTalkersRequest& request) const {
  return List(Stub(*this), &SwitchStub::ListTalkers, request);
}

absl::StatusOr<v1::ListFlowsResponse> Client::ListFlows(const v1::ListFlowsRequest& request) const {
  return List(Stub(*this), &SwitchStub::ListFlows, request);
}

absl::Status Client::ForEachRule(
    const v1::ListRulesRequest& request,
    absl::FunctionRef<absl::Status(const v1::RuleState&)> visit) const {
  return ForEachPart(Stub(*this), &SwitchStub::ListRules, request,
                     [&](const v1::ListRulesResponse& part) {
                       for (const v1::RuleState& rule : part.rules()) RETURN_IF_ERROR(visit(rule));
                       return absl::OkStatus();
                     });
}

}  // namespace flowtier
