// Server: serves a Switch over gRPC at one address, with reflection and health, until it is
// destroyed. This header keeps gRPC's to itself.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_GRPC_SERVER_H_
#define FLOWTIER_CONTROLLER_FRONTEND_GRPC_SERVER_H_

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "controller/frontend/grpc/service.h"

namespace flowtier {

// Mutual TLS. The first three are PEM.
struct TlsOptions {
  std::string certificate;
  std::string key;
  std::string client_authority;
  std::set<std::string> writers;  // Names in clients' certificates. With none, all may write.
};

struct Listener {
  std::string address;
  bool read_only = false;
  std::optional<TlsOptions> tls;
};

class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(Service& service, const Listener& listener);
  virtual ~Server() = default;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_GRPC_SERVER_H_
