// Changing a map of maps without waiting.
//
// The programs see such a change at once, but the kernel then keeps its caller for a grace period.
// So a thread of its own makes the call, and these return as soon as the change shows.

#ifndef FLOWTIER_OFFLOAD_BPF_BASE_INNER_MAP_H_
#define FLOWTIER_OFFLOAD_BPF_BASE_INNER_MAP_H_

#include <cstdint>

#include "absl/status/status.h"

namespace flowtier {

// The place must be empty.
absl::Status SetInnerMap(int outer, uint32_t index, int inner);
// It must not be.
absl::Status ClearInnerMap(int outer, uint32_t index);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_BASE_INNER_MAP_H_
