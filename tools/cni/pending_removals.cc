#include "tools/cni/pending_removals.h"

#include <fcntl.h>
#include <sys/file.h>

#include <filesystem>

#include "absl/strings/str_split.h"
#include "datapath/base/posix.h"
#include "datapath/base/status_macros.h"
#include "tools/cni/entities.h"
#include "tools/os/posix.h"

namespace flowtier::cni {
namespace {

std::filesystem::path DirectoryOf(const Request& request) {
  return std::filesystem::path(request.data_dir) / request.network;
}

}  // namespace

absl::Status PostponeRemoval(const Request& request) {
  const std::filesystem::path directory = DirectoryOf(request);
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) return SystemError("create " + directory.string(), error.value());
  const auto& [container, ifname] = request.attachment;
  return os::WriteFile(directory / absl::StrCat(container, ":", ifname), "");
}

absl::Status FinishRemovals(const Request& request, const Client& client) {
  const std::filesystem::path directory = DirectoryOf(request);
  const Descriptor lock(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock && errno == ENOENT) return absl::OkStatus();
  if (!lock || flock(lock.Get(), LOCK_EX) != 0) return SystemError("lock " + directory.string());
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator(directory, error)) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(file.path().filename().string(), ':');
    const Names names(request.network, {parts.first, parts.second});
    RETURN_IF_ERROR(client.Write(Detach(names)).status());
    if (unlink(file.path().c_str()) != 0) return SystemError("remove " + file.path().string());
  }
  return error ? SystemError("list " + directory.string(), error.value()) : absl::OkStatus();
}

}  // namespace flowtier::cni
