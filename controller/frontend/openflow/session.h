// One OpenFlow connection, from its hello to its end.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_SESSION_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_SESSION_H_

#include "controller/frontend/openflow/bridge.h"
#include "controller/frontend/stream/stream.h"

namespace flowtier::openflow {

struct SessionOptions {
  std::string target;
  // A tool's connection, which is told nothing unasked until it sets a length for packet-ins.
  bool is_service = false;
  bool is_notified = true;  // Otherwise it starts with every unasked message turned off.
  // After so long a silence it sends an echo, and after as long again it gives up.
  absl::Duration probe = absl::InfiniteDuration();

  friend bool operator==(const SessionOptions&, const SessionOptions&) = default;
};

// Returns why it has ended. A bad request only gets an error, unless its length is lost.
absl::Status Serve(Stream& stream, Bridge& bridge, const SessionOptions& options);

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_SESSION_H_
