#include "controller/frontend/grpc/stalls.h"

#include <grpc/grpc.h>

#include <optional>

#include "controller/frontend/grpc/quota.h"

namespace flowtier {
namespace {

using grpc::experimental::InterceptionHookPoints;
using grpc::experimental::ServerRpcInfo;

class WaitWatcher final : public grpc::experimental::Interceptor {
 public:
  WaitWatcher(Quota& waits, ServerRpcInfo& call, InterceptionHookPoints begins)
      : waits_(waits), call_(call), begins_(begins) {}

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(begins_)) {
      loan_.emplace(waits_, CancellerOf(*call_.server_context()));
      loan_->AwaitClientForGood();
      loan_->Take({.streams = 1});  // There is always an older wait to end.
    }
    batch->Proceed();
  }

 private:
  Quota& waits_;
  ServerRpcInfo& call_;
  const InterceptionHookPoints begins_;
  std::optional<Quota::Loan> loan_;
};

class WaitWatchers final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  WaitWatchers(int most, std::string_view except)
      : waits_({.streams = most}, absl::ZeroDuration()), except_(except) {}

  grpc::experimental::Interceptor* CreateServerInterceptor(ServerRpcInfo* call) override {
    if (call->method() == except_) return nullptr;
    if (call->type() == ServerRpcInfo::Type::UNARY) {
      return new WaitWatcher(waits_, *call, InterceptionHookPoints::PRE_SEND_STATUS);
    }
    if (call->type() != ServerRpcInfo::Type::BIDI_STREAMING) return nullptr;
    return new WaitWatcher(waits_, *call, InterceptionHookPoints::POST_RECV_INITIAL_METADATA);
  }

 private:
  Quota waits_;
  const std::string except_;
};

}  // namespace

std::function<void()> CancellerOf(grpc::ServerContextBase& context) {
  grpc_call_ref(context.c_call());
  return [call = std::shared_ptr<grpc_call>(context.c_call(), grpc_call_unref)] {
    grpc_call_cancel_with_status(call.get(), GRPC_STATUS_RESOURCE_EXHAUSTED,
                                 "the client had stalled, and another call needed the room",
                                 nullptr);
  };
}

std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> LimitUnseenWaits(
    int most, std::string_view except) {
  return std::make_unique<WaitWatchers>(most, except);
}

}  // namespace flowtier
