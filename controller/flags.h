// flowtierd's command line and configuration file.

#ifndef FLOWTIER_CONTROLLER_FLAGS_H_
#define FLOWTIER_CONTROLLER_FLAGS_H_

#include <string>
#include <variant>

#include "controller/dataplane.h"

namespace flowtier {

struct Flags {
  std::string listen;
  std::string metrics;  // Empty means none.
  DataplaneOptions dataplane;
};

// Or the status to exit with, once help or an error has been printed.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FLAGS_H_
