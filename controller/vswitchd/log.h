// The log, with Open vSwitch's destinations, levels and layout. Thread-safe.

#ifndef FLOWTIER_CONTROLLER_VSWITCHD_LOG_H_
#define FLOWTIER_CONTROLLER_VSWITCHD_LOG_H_

#include <filesystem>
#include <string>

#include "absl/status/status.h"

namespace flowtier::vswitchd {

// With an empty path, there is no file.
absl::Status OpenLog(const std::filesystem::path& file);
absl::Status ReopenLog();

// Of the form [MODULE][:DESTINATION][:LEVEL], in any order. The only module is `flowtier`, so one
// that names another changes nothing.
absl::Status SetLogLevel(absl::string_view setting);
std::string ListLogLevels();

}  // namespace flowtier::vswitchd

#endif  // FLOWTIER_CONTROLLER_VSWITCHD_LOG_H_
