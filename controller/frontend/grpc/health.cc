#include "controller/frontend/grpc/health.h"

#include "controller/frontend/grpc/errors.h"
#include "controller/frontend/grpc/service.h"
#include "controller/frontend/grpc/stalls.h"
#include "flowtier/v1/switch.grpc.pb.h"

namespace flowtier {

Health::Response Health::Answer(const Request& request) const {
  const bool known =
      request.service().empty() || request.service() == v1::Switch::service_full_name();
  const auto status = stopped_.HasBeenNotified() ? Response::NOT_SERVING : Response::SERVING;
  Response response;
  response.set_status(known ? status : Response::SERVICE_UNKNOWN);
  return response;
}

grpc::Status Health::Check(grpc::ServerContext* context, const Request* request, Response* reply) {
  *reply = Answer(*request);
  if (reply->status() != Response::SERVICE_UNKNOWN) return grpc::Status::OK;
  return Finish(context, absl::NotFoundError("the daemon has no such service"));
}

grpc::Status Health::Watch(grpc::ServerContext* context, const Request* request,
                           grpc::ServerWriter<Response>* writer) {
  Quota::Loan loan(watches_, CancellerOf(*context));
  if (!loan.Take({.streams = 1})) return Finish(context, TooMany(kMaxWatches, "health watches"));
  const auto send = [&] {
    return loan.AwaitClient([&] { return writer->Write(Answer(*request)); });
  };
  send();
  while (!stopped_.WaitForNotificationWithTimeout(flowtier::Service::kPatience)) {
    if (context->IsCancelled()) return grpc::Status::CANCELLED;
  }
  send();
  return grpc::Status::OK;
}

}  // namespace flowtier
