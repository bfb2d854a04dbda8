#include "offload/ports/journal.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iterator>

#include "absl/strings/str_join.h"
#include "datapath/base/mapped_file.h"
#include "datapath/base/status_macros.h"

namespace flowtier {

absl::StatusOr<DeviceJournal> DeviceJournal::Open(const std::filesystem::path& directory) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) return SystemError(absl::StrCat("create ", directory.string()), error.value());

  DeviceJournal journal;
  journal.directory_ = directory;
  ASSIGN_OR_RETURN(journal.stamp_, BootStamp());
  return journal;
}

absl::Status DeviceJournal::Write(const DeviceChanges& changes) const {
  const std::filesystem::path path = directory_ / absl::StrCat(changes.ifindex);
  std::string record = absl::StrCat(
      stamp_, " ", changes.ifindex, " ", changes.port, " ", changes.hook, " ", changes.flags_set,
      " ", changes.qdisc_added ? 1 : 0, " ", absl::StrJoin(changes.features_cleared, " "));
  // One write within a page, over all of the old record, so that a kill leaves that or the new.
  // Renaming a new file over it would have ext4 go to the disk.
  constexpr size_t kRecordBytes = 1024;
  record.resize(std::max(record.size() + 1, kRecordBytes), ' ');
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  const bool written =
      file && write(file.Get(), record.data(), record.size()) == std::ssize(record);
  return written ? absl::OkStatus() : SystemError(absl::StrCat("write ", path.string()));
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
    uint64_t stamp = 0;
    DeviceChanges changes;
    if (file >> stamp >> changes.ifindex >> changes.port >> changes.hook >> changes.flags_set >>
            changes.qdisc_added &&
        stamp == stamp_ && entry.path().filename() == absl::StrCat(changes.ifindex)) {
      changes.features_cleared = {std::istream_iterator<std::string>(file), {}};
      all.push_back(std::move(changes));
    } else {
      std::filesystem::remove(entry.path(), ignored);
    }
  }
  return all;
}

}  // namespace flowtier
