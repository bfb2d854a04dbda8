// XDP programs that do one thing with every frame. Each stays for as long as its descriptor.

#ifndef FLOWTIER_TOOLS_BENCH_RIG_BARE_PROGRAM_H_
#define FLOWTIER_TOOLS_BENCH_RIG_BARE_PROGRAM_H_

#include <string>

#include "absl/status/statusor.h"
#include "tests/lab/namespace.h"

namespace flowtier::bench {

// With `to` empty, it drops.
absl::StatusOr<Descriptor> AttachBareRedirect(const lab::Namespace& ns, const std::string& from,
                                              const std::string& to);
// `socket` is an AF_XDP socket on the device's first queue.
absl::StatusOr<Descriptor> AttachBareRedirect(const lab::Namespace& ns, const std::string& from,
                                              int socket);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RIG_BARE_PROGRAM_H_
