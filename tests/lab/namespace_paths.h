// The machine's network namespaces.

#ifndef FLOWTIER_TESTS_LAB_NAMESPACE_PATHS_H_
#define FLOWTIER_TESTS_LAB_NAMESPACE_PATHS_H_

#include <cstdint>
#include <map>
#include <string>

namespace flowtier::lab {

inline constexpr char kOwnNamespace[] = "/proc/self/ns/net";

// For each one's inode, the best path to it: its name in /run/netns, or else kOwnNamespace, or else
// that of a process or thread in it.
std::map<uint64_t, std::string> NamespacePaths();

}  // namespace flowtier::lab

#endif  // FLOWTIER_TESTS_LAB_NAMESPACE_PATHS_H_
