#include "offload/netlink/namespace_finder.h"

#include <fcntl.h>
#include <glob.h>
#include <sched.h>
#include <sys/stat.h>

#include <thread>

#include "absl/container/flat_hash_set.h"
#include "absl/time/clock.h"

namespace flowtier {
namespace {

// A search visits every thread of the machine.
constexpr absl::Duration kBetweenFailedSearches = absl::Seconds(30);

Descriptor OpenPath(const char* path) {
  return Descriptor(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

}  // namespace

absl::Status RunInNamespace(int namespace_fd, absl::FunctionRef<absl::Status()> function) {
  absl::Status status;
  std::thread([&] {
    const bool entered = setns(namespace_fd, CLONE_NEWNET) == 0;
    status = entered ? function() : SystemError("enter the namespace");
  }).join();
  return status;
}

Descriptor NamespaceFinder::Open(NamespaceId id) {
  if (Descriptor known = OpenIfIs(paths_[id], id)) return known;
  const auto failure = failed_at_.find(id);
  if (failure != failed_at_.end() && absl::Now() - failure->second < kBetweenFailedSearches)
    return {};
  Descriptor found = Search(id);
  if (!found) failed_at_[id] = absl::Now();
  return found;
}

Descriptor NamespaceFinder::OpenIfIs(const std::string& path, NamespaceId id) {
  Descriptor file = OpenPath(path.c_str());
  return file && links_.IdOf(file.Get()) == id ? std::move(file) : Descriptor();
}

// A thread may end or change namespace at any moment, so only an open file says what it is.
Descriptor NamespaceFinder::Search(NamespaceId wanted) {
  Descriptor found;
  paths_.clear();
  glob_t paths{};
  glob("{/run/netns/*,/run/docker/netns/*,/proc/[0-9]*/task/*/ns/net}", GLOB_BRACE | GLOB_NOSORT,
       nullptr, &paths);
  absl::flat_hash_set<ino_t> seen;
  for (size_t i = 0; i < paths.gl_pathc; ++i) {
    struct stat file;
    if (stat(paths.gl_pathv[i], &file) != 0 || seen.contains(file.st_ino)) continue;
    Descriptor opened = OpenPath(paths.gl_pathv[i]);
    if (fstat(opened.Get(), &file) != 0 || !seen.insert(file.st_ino).second) continue;
    const std::optional<NamespaceId> id = links_.IdOf(opened.Get());
    if (id) paths_[*id] = paths.gl_pathv[i];
    if (id == wanted) found = std::move(opened);
  }
  globfree(&paths);
  return found;
}

}  // namespace flowtier
