// Service: the RPCs of flowtier.v1.Switch, without gRPC. It only translates and delegates.
// Thread-safe.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_GRPC_SERVICE_H_
#define FLOWTIER_CONTROLLER_FRONTEND_GRPC_SERVICE_H_

#include <string>

#include "absl/status/statusor.h"
#include "controller/switch/switch.h"
#include "flowtier/v1/switch.pb.h"

namespace flowtier {

// Where a call sends its replies.
template <typename Message>
class ReplyStream {
 public:
  // Tells the caller that the call has begun, ahead of any reply.
  virtual void Begin() = 0;
  // False once the caller has gone.
  virtual bool Send(const Message& message) = 0;
  virtual bool Open() const = 0;
  // Runs `gather`, which makes what is to be sent and says how much memory that holds. It fails if
  // that is too much. The memory counts until the call ends, or until LetGo.
  virtual absl::Status Gather(absl::FunctionRef<absl::StatusOr<int64_t>()> gather) = 0;
  virtual void LetGo() = 0;

 protected:
  ~ReplyStream() = default;
};

class Service {
 public:
  static constexpr int kMaxRequestBytes = 64 << 20;
  static constexpr int64_t kParsedGrowth = 10;  // How much larger a write is once it is parsed.
  // How long a call that waits for something may take to notice that its caller has gone.
  static constexpr absl::Duration kPatience = absl::Milliseconds(200);
  // These are for each address, so that readers cannot use up what writers need.
  static constexpr int kMaxWrites = 1280;  // For batches, and as many others.
  static constexpr int kMaxStreams = 512;
  static constexpr int kMaxCallsPerConnection = 64;
  static constexpr int64_t kMaxStreamedBytes = int64_t{2} << 30;  // Of writes and lists under way.

  explicit Service(Switch& target);

  absl::StatusOr<v1::GetStatusResponse> GetStatus();
  static v1::GetCapabilitiesResponse GetCapabilities();

  absl::StatusOr<v1::WriteResponse> Write(const v1::WriteRequest& first,
                                          const std::vector<std::string>& more = {});
  // For those that put or delete single rules, do nothing else, and have no unknown fields. One
  // that gets no reply is for Write.
  static bool SuitsBatch(const v1::WriteRequest& request);
  std::vector<std::optional<absl::StatusOr<v1::WriteResponse>>> WriteTogether(
      absl::Span<const v1::WriteRequest* const> requests, absl::FunctionRef<void()> stored);

  absl::StatusOr<v1::TeardownResponse> Teardown();
  absl::StatusOr<v1::SendPacketResponse> SendPacket(const v1::SendPacketRequest& request);
  absl::StatusOr<v1::FlushResponse> Flush(const v1::FlushConnectionsRequest& request);
  absl::StatusOr<v1::FlushResponse> Flush(const v1::FlushStationsRequest& request);
  absl::StatusOr<v1::ExplainResponse> Explain(const v1::ExplainRequest& request);

  absl::Status Stream(const v1::ListBridgesRequest& request,
                      ReplyStream<v1::ListBridgesResponse>& out);
  absl::Status Stream(const v1::ListPortsRequest& request, ReplyStream<v1::ListPortsResponse>& out);
  absl::Status Stream(const v1::ListRulesRequest& request, ReplyStream<v1::ListRulesResponse>& out);
  absl::Status Stream(const v1::ListResourcesRequest& request,
                      ReplyStream<v1::ListResourcesResponse>& out);
  absl::Status Stream(const v1::ListConnectionsRequest& request,
                      ReplyStream<v1::ListConnectionsResponse>& out);
  absl::Status Stream(const v1::ListStationsRequest& request,
                      ReplyStream<v1::ListStationsResponse>& out);
  absl::Status Stream(const v1::ListMembershipsRequest& request,
                      ReplyStream<v1::ListMembershipsResponse>& out);
  absl::Status Stream(const v1::ListTalkersRequest& request,
                      ReplyStream<v1::ListTalkersResponse>& out);
  absl::Status Stream(const v1::ParseRulesRequest& request,
                      ReplyStream<v1::ParseRulesResponse>& out);
  absl::Status Stream(const v1::ListFlowsRequest& request, ReplyStream<v1::ListFlowsResponse>& out);
  absl::Status Stream(const v1::WatchRequest& request, ReplyStream<v1::WatchResponse>& out);
  absl::Status Stream(const v1::ReceivePacketsRequest& request, ReplyStream<v1::PacketIn>& out);
  absl::Status Stream(const v1::CaptureRequest& request, ReplyStream<v1::CaptureResponse>& out);

 private:
  Switch& switch_;
  const std::string boot_id_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_GRPC_SERVICE_H_
