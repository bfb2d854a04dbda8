// MemoryLimits: whether the process's resource limits and cgroups leave it room. It follows limits
// that change while the process runs. Thread-safe.

#ifndef FLOWTIER_DATAPATH_BASE_MEMORY_LIMITS_H_
#define FLOWTIER_DATAPATH_BASE_MEMORY_LIMITS_H_

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "datapath/base/posix.h"

namespace flowtier {

class MemoryLimits {
 public:
  // `root` has /proc and /sys.
  explicit MemoryLimits(const std::filesystem::path& root);

  // ResourceExhausted, with the name of the limit, unless so many more bytes can be had.
  absl::Status Check(size_t bytes) const;

 private:
  struct Cgroup {
    std::filesystem::path limit_path;
    Descriptor limit;
    Descriptor usage;
    std::string stat_prefix;  // Of the lines of memory.stat that include the descendants.
  };

  absl::Status CheckResourceLimits(size_t bytes) const;
  static absl::Status CheckCgroup(const Cgroup& cgroup, size_t bytes);

  const Descriptor statm_;
  std::vector<Cgroup> cgroups_;  // Its own, and those above.
};

// For this process.
absl::Status CheckMemory(size_t bytes);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_BASE_MEMORY_LIMITS_H_
