#include "tests/lab/temp_dir.h"

#include <mntent.h>
#include <sys/mount.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"

namespace flowtier::lab {
namespace {

std::vector<std::string> MountsBelow(const std::string& directory) {
  std::vector<std::string> mounts;
  FILE* table = setmntent("/proc/self/mounts", "re");
  if (table == nullptr) return mounts;
  mntent entry{};
  std::array<char, 4096> buffer;
  while (getmntent_r(table, &entry, buffer.data(), buffer.size()) != nullptr) {
    if (absl::StartsWith(entry.mnt_dir, directory + "/")) mounts.emplace_back(entry.mnt_dir);
  }
  endmntent(table);
  return mounts;
}

}  // namespace

absl::StatusOr<TempDir> TempDir::Create() {
  std::error_code error;
  std::filesystem::path parent = std::filesystem::temp_directory_path(error);
  // The mount table has canonical paths.
  if (!error) parent = std::filesystem::canonical(parent, error);
  if (error) return absl::ErrnoToStatus(error.value(), "$TMPDIR");
  std::string path = parent / "flowtier-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) return absl::ErrnoToStatus(errno, path);
  return TempDir(std::move(path));
}

TempDir::~TempDir() {
  if (path_.empty()) return;
  for (const std::string& mount : MountsBelow(path_)) umount2(mount.c_str(), MNT_DETACH);
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace flowtier::lab
