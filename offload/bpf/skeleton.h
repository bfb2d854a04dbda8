// Loads the BPF object that is embedded in the daemon, or a part of it.

#ifndef FLOWTIER_OFFLOAD_BPF_SKELETON_H_
#define FLOWTIER_OFFLOAD_BPF_SKELETON_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

struct ft_switch;

namespace flowtier {

struct SkeletonDeleter {
  void operator()(ft_switch* skeleton) const;
};
using Skeleton = std::unique_ptr<ft_switch, SkeletonDeleter>;

// `prepare` runs between opening and loading. An error names the missing privilege or kernel
// feature.
absl::StatusOr<Skeleton> LoadSkeleton(absl::FunctionRef<absl::Status(ft_switch&)> prepare);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_SKELETON_H_
