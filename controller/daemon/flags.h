// flowtierd's command line and configuration file.

#ifndef FLOWTIER_CONTROLLER_DAEMON_FLAGS_H_
#define FLOWTIER_CONTROLLER_DAEMON_FLAGS_H_

#include <sys/types.h>

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "controller/frontend/grpc/server.h"
#include "controller/switch/dataplane.h"

namespace flowtier {

struct Flags {
  std::vector<Listener> listeners;
  std::optional<gid_t> reader_group;  // Of a read-only Unix socket.
  std::string metrics;                // Empty means none.
  DataplaneOptions dataplane;
};

// Or the status to exit with, once help or an error has been printed.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_DAEMON_FLAGS_H_
