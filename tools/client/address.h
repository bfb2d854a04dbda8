// The daemon's address as people write it, and what is wrong when nobody answers there.

#ifndef FLOWTIER_TOOLS_CLIENT_ADDRESS_H_
#define FLOWTIER_TOOLS_CLIENT_ADDRESS_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace flowtier {

// Returns gRPC's name for `address`. A Unix socket is tried first, because gRPC does not say why a
// connection failed.
absl::StatusOr<std::string> CheckAddress(absl::string_view address);

}  // namespace flowtier

#endif  // FLOWTIER_TOOLS_CLIENT_ADDRESS_H_
