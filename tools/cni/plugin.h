// The plugin's commands.

#ifndef FLOWTIER_TOOLS_CNI_PLUGIN_H_
#define FLOWTIER_TOOLS_CNI_PLUGIN_H_

#include "tools/cni/request.h"

namespace flowtier::cni {

// Returns what to print, or null.
absl::StatusOr<Json> Serve(const Request& request);

}  // namespace flowtier::cni

#endif  // FLOWTIER_TOOLS_CNI_PLUGIN_H_
