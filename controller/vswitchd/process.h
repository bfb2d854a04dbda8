// Being a daemon as Open vSwitch's scripts expect. All of it comes before there are threads.

#ifndef FLOWTIER_CONTROLLER_VSWITCHD_PROCESS_H_
#define FLOWTIER_CONTROLLER_VSWITCHD_PROCESS_H_

#include <filesystem>

#include "datapath/base/posix.h"

namespace flowtier::vswitchd {

// Goes on in a child. The parent exits when Ready is called, or else as the child does.
class Detachment {
 public:
  static absl::StatusOr<Detachment> Fork();

  // Also lets go of the terminal.
  void Ready();

 private:
  Descriptor to_parent_;
};

// Goes on in a child, and in another whenever one has crashed. The parent exits as the last does.
absl::Status Supervise(bool is_detached);

// Its lock tells ovs-appctl that the process lives.
class PidFile {
 public:
  PidFile() = default;
  PidFile(const PidFile&) = delete;
  ~PidFile();

  absl::Status Create(const std::filesystem::path& path);

 private:
  std::filesystem::path path_;
  Descriptor file_;
};

}  // namespace flowtier::vswitchd

#endif  // FLOWTIER_CONTROLLER_VSWITCHD_PROCESS_H_
