#include "tools/os/namespaces.h"

#include <glob.h>
#include <sched.h>
#include <sys/stat.h>

#include <cerrno>

#include "tools/os/posix.h"

namespace flowtier::os {

std::map<uint64_t, std::string> NamespacePaths() {
  std::map<uint64_t, std::string> best;
  for (const char* pattern : {"/run/netns/*", kOwnNamespace, "/run/docker/netns/*",
                              "/proc/[0-9]*/ns/net", "/proc/[0-9]*/task/*/ns/net"}) {
    glob_t found{};
    glob(pattern, GLOB_NOSORT, nullptr, &found);
    for (size_t i = 0; i < found.gl_pathc; ++i) {
      struct stat file;
      if (stat(found.gl_pathv[i], &file) == 0) best.try_emplace(file.st_ino, found.gl_pathv[i]);
    }
    globfree(&found);
  }
  return best;
}

absl::Status UnshareNetwork() {
  const int result = unshare(CLONE_NEWNET);
  if (result < 0 && errno == EPERM) {
    return absl::PermissionDeniedError(
        "making a network namespace needs root: run this with sudo, and in a container give it "
        "--privileged");
  }
  return Check(result, "cannot make a network namespace");
}

}  // namespace flowtier::os
