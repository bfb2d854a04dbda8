// UnaryWrites: serves the call `Write`, whose callers need no thread while they wait.
//
// Its thread waits on the server's completion queue, and so also reads every other call's bytes.
// gRPC's callback API would do that too, but its threads sleep for 100 ms after each idle second.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_GRPC_UNARY_WRITES_H_
#define FLOWTIER_CONTROLLER_FRONTEND_GRPC_UNARY_WRITES_H_

#include <functional>
#include <latch>
#include <memory>
#include <thread>
#include <vector>

#include "controller/frontend/grpc/batcher.h"
#include "controller/frontend/grpc/quota.h"
#include "controller/frontend/grpc/service.h"
#include "flowtier/v1/switch.grpc.pb.h"

namespace flowtier {

class UnaryWrites {
 public:
  using Method = v1::Switch::WithRawMethod_Write<v1::Switch::Service>;
  using MayWrite = std::function<bool(const grpc::ServerContext&)>;

  static constexpr char kMethodName[] = "/flowtier.v1.Switch/Write";

  // The server must have started. Requests take their memory from `quota`.
  UnaryWrites(Service& service, Method& method, grpc::ServerCompletionQueue& queue, Quota& quota,
              MayWrite may_write);
  // The server must have been shut down.
  ~UnaryWrites();

 private:
  // The queue owns one while it waits for its request, and while its reply is being sent.
  struct Call;
  using CallPtr = std::unique_ptr<Call>;

  void Run();
  void AwaitCall();
  void Start(CallPtr call);
  void StartAlone(CallPtr call);
  absl::Status Admit(Call& call);
  void ServeBatch(std::vector<CallPtr> calls, absl::FunctionRef<void()> stored);
  absl::StatusOr<v1::WriteResponse> ServeAlone(Call& call);
  void Reply(CallPtr call, const absl::StatusOr<v1::WriteResponse>& result);

  Service& service_;
  Method& method_;
  grpc::ServerCompletionQueue& queue_;
  Quota& quota_;
  const MayWrite may_write_;
  Quota unread_replies_;
  Batcher<CallPtr> batcher_;
  std::latch all_replied_{1};
  std::jthread thread_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_GRPC_UNARY_WRITES_H_
