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

  static constexpr int kMaxWatches = 256;

  grpc::Status Check(grpc::ServerContext* context, const Request* request,
                     Response* reply) override;
  grpc::Status Watch(grpc::ServerContext* context, const Request* request,
                     grpc::ServerWriter<Response>* writer) override;

  // Tells the watchers, and ends their calls.
  void StopServing() { stopped_.Notify(); }

 private:
  Response Answer(const Request& request) const;

  // Apart from other streams, since a client sends nothing once its health watch has failed.
  Quota watches_{{.streams = kMaxWatches}, absl::Seconds(2)};
  absl::Notification stopped_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_GRPC_HEALTH_H_
