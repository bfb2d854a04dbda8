// A private directory under $TMPDIR or /tmp, removed with all that it holds.

#ifndef FLOWTIER_TESTS_LAB_TEMP_DIR_H_
#define FLOWTIER_TESTS_LAB_TEMP_DIR_H_

#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace flowtier::lab {

class TempDir {
 public:
  static absl::StatusOr<TempDir> Create();

  TempDir(TempDir&& other) noexcept : path_(std::exchange(other.path_, "")) {}
  TempDir& operator=(TempDir&& other) noexcept {
    path_.swap(other.path_);
    return *this;
  }
  ~TempDir();  // Also unmounts what was mounted inside, such as a daemon's BPF file system.

  const std::string& path() const { return path_; }

 private:
  explicit TempDir(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace flowtier::lab

#endif  // FLOWTIER_TESTS_LAB_TEMP_DIR_H_
