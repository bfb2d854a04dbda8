// Finding the machine's network namespaces, and making new ones.

#ifndef FLOWTIER_TOOLS_OS_NAMESPACES_H_
#define FLOWTIER_TOOLS_OS_NAMESPACES_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"

namespace flowtier::os {

inline constexpr char kOwnNamespace[] = "/proc/self/ns/net";

// For each one's inode, the best path to it: its name in /run/netns, or else kOwnNamespace, or else
// that of a process or thread in it.
std::map<uint64_t, std::string> NamespacePaths();

// Moves the calling thread into a new, empty network namespace. PERMISSION_DENIED without root.
absl::Status UnshareNetwork();

}  // namespace flowtier::os

#endif  // FLOWTIER_TOOLS_OS_NAMESPACES_H_
