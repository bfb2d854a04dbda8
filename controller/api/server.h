// Server: the switch's gRPC API, with reflection and the standard health service.

#ifndef FLOWTIER_CONTROLLER_API_SERVER_H_
#define FLOWTIER_CONTROLLER_API_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "controller/switch.h"

namespace flowtier {

class Server {
 public:
  // `address` is "unix:PATH" or "HOST:PORT". The switch must outlive the server.
  static absl::StatusOr<std::unique_ptr<Server>> Start(Switch& target, const std::string& address);

  // Cancels the calls that are still running after a moment.
  virtual ~Server() = default;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_API_SERVER_H_
