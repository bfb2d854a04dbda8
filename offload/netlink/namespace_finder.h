// NamespaceFinder: opens a network namespace given only its id, which the kernel has no call for.
// It looks among the named namespaces and those of all threads. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_NETLINK_NAMESPACE_FINDER_H_
#define FLOWTIER_OFFLOAD_NETLINK_NAMESPACE_FINDER_H_

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "datapath/base/posix.h"
#include "offload/netlink/links.h"

namespace flowtier {

// Runs `function` on a thread that is in the namespace, and waits for it.
absl::Status RunInNamespace(int namespace_fd, absl::FunctionRef<absl::Status()> function);

class NamespaceFinder {
 public:
  explicit NamespaceFinder(Links& links) : links_(links) {}

  // Empty if it cannot be found. Close it soon, since it keeps the namespace alive.
  Descriptor Open(NamespaceId id);

 private:
  Descriptor OpenIfIs(const std::string& path, NamespaceId id);
  Descriptor Search(NamespaceId wanted);

  Links& links_;
  absl::flat_hash_map<NamespaceId, std::string> paths_;
  absl::flat_hash_map<NamespaceId, absl::Time> failed_at_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_NETLINK_NAMESPACE_FINDER_H_
