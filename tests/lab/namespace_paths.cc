#include "tests/lab/namespace_paths.h"

#include <glob.h>
#include <sys/stat.h>

namespace flowtier::lab {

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

}  // namespace flowtier::lab
