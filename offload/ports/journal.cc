#include "offload/ports/journal.h"

#include <sys/socket.h>

#include <fstream>
#include <iterator>

#include "absl/strings/str_join.h"

namespace flowtier {

absl::StatusOr<DeviceJournal> DeviceJournal::Open(const std::filesystem::path& directory) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) return SystemError(absl::StrCat("create ", directory.string()), error.value());

  std::string boot;
  uint64_t netns = 0;
  socklen_t length = sizeof(netns);
  const Descriptor probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> boot) ||
      getsockopt(probe.Get(), SOL_SOCKET, SO_NETNS_COOKIE, &netns, &length) != 0) {
    return SystemError("identify this boot and network namespace");
  }
  DeviceJournal journal;
  journal.directory_ = directory;
  journal.stamp_ = absl::StrCat(boot, "/", netns);
  return journal;
}

absl::Status DeviceJournal::Write(const DeviceChanges& changes) const {
  const std::filesystem::path path = directory_ / absl::StrCat(changes.ifindex);
  std::ofstream file(path);
  file << stamp_ << ' ' << changes.ifindex << ' ' << changes.flags_set << ' ' << changes.qdisc_added
       << ' ' << absl::StrJoin(changes.features_cleared, " ") << '\n';
  file.close();
  return file ? absl::OkStatus() : SystemError(absl::StrCat("write ", path.string()));
}

void DeviceJournal::Erase(int ifindex) const {
  std::error_code ignored;
  std::filesystem::remove(directory_ / absl::StrCat(ifindex), ignored);
}

std::vector<DeviceChanges> DeviceJournal::ReadAll() const {
  std::vector<DeviceChanges> all;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(directory_, ignored)) {
    std::ifstream file(entry.path());
    std::string stamp;
    DeviceChanges changes;
    if (file >> stamp >> changes.ifindex >> changes.flags_set >> changes.qdisc_added &&
        stamp == stamp_) {
      changes.features_cleared = {std::istream_iterator<std::string>(file), {}};
      all.push_back(std::move(changes));
    } else {
      std::filesystem::remove(entry.path(), ignored);
    }
  }
  return all;
}

}  // namespace flowtier
