// Small additions to libbpf.

#ifndef FLOWTIER_OFFLOAD_BPF_BASE_LIBBPF_H_
#define FLOWTIER_OFFLOAD_BPF_BASE_LIBBPF_H_

#include <linux/bpf.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace flowtier {

// All zero if `map` is not open.
bpf_map_info MapInfo(int map);

// The words of a map whose one element is an array of counters, summed over all CPUs. It may be an
// earlier release's, and so shorter. Empty if it is no such map.
std::vector<uint64_t> ReadCounters(int map);

// Collects what libbpf says on this thread while it exists, such as the kernel's own words on a
// refused request, or the verifier's.
class LibbpfMessages {
 public:
  LibbpfMessages();
  ~LibbpfMessages();

  // SystemError, followed by the last of those messages.
  absl::Status Error(absl::string_view doing, int error) const;

 private:
  std::string text_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_BASE_LIBBPF_H_
