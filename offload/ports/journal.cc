#include "offload/ports/journal.h"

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
  // By way of another name, so that a kill leaves the old record or the new.
  const std::filesystem::path draft = directory_ / "draft";
  std::ofstream file(draft);
  file << stamp_ << ' ' << changes.ifindex << ' ' << changes.port << ' ' << changes.hook << ' '
       << changes.flags_set << ' ' << changes.qdisc_added << ' '
       << absl::StrJoin(changes.features_cleared, " ") << '\n';
  file.close();
  const bool written = file && rename(draft.c_str(), path.c_str()) == 0;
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
    if (entry.path().filename() != "draft" &&
        file >> stamp >> changes.ifindex >> changes.port >> changes.hook >> changes.flags_set >>
            changes.qdisc_added &&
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
