// Health: the standard health service. Thread-safe.
//
// gRPC's own would start the threads of its callback API. They would share the reading of every
// call's bytes, and waking each other for that costs small writes a tenth of their rate.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_GRPC_HEALTH_H_
#define FLOWTIER_CONTROLLER_FRONTEND_GRPC_HEALTH_H_

#include "absl/synchronization/notification.h"
#include "controller/frontend/grpc/quota.h"
#include "grpc/health/v1/health.grpc.pb.h"

namespace flowtier {

class Health final : public grpc::health::v1::Health::Service {
 public:
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;

  // Each watch takes a stream from the quota.
  explicit Health(Quota& quota) : quota_(quota) {}

  grpc::Status Check(grpc::ServerContext* context, const Request* request,
                     Response* reply) override;
  grpc::Status Watch(grpc::ServerContext* context, const Request* request,
                     grpc::ServerWriter<Response>* writer) override;

  // Tells the watchers, and ends their calls.
  void StopServing() { stopped_.Notify(); }

 private:
  Response Answer(const Request& request) const;

  Quota& quota_;
  absl::Notification stopped_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_GRPC_HEALTH_H_
