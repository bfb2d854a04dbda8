// Finds out whether this kernel has flower, with every key and action that flowtier sends.

#ifndef FLOWTIER_OFFLOAD_FLOWER_PROBE_H_
#define FLOWTIER_OFFLOAD_FLOWER_PROBE_H_

#include "absl/status/status.h"

namespace flowtier {

// Installs a filter in a namespace of its own and reads it back, because a kernel silently ignores
// the attributes that it does not know. An error says what is missing.
absl::Status ProbeFlower();

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_FLOWER_PROBE_H_
