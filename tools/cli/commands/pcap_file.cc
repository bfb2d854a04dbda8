#include "tools/cli/commands/pcap_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdint>

#include "datapath/base/posix.h"

namespace flowtier::cli {
namespace {

// Both are in the writer's byte order, which the magic number shows.
struct FileHeader {
  uint32_t magic = 0xa1b2c3d4;  // Also says that times are in microseconds.
  uint16_t major = 2;
  uint16_t minor = 4;
  uint32_t reserved[2] = {};
  uint32_t longest = 1 << 18;
  uint32_t link_type = 1;  // Ethernet.
};

struct FrameHeader {
  uint32_t seconds;
  uint32_t microseconds;
  uint32_t kept;
  uint32_t length;
};

}  // namespace

absl::StatusOr<PcapFile> PcapFile::Create(const std::string& path) {
  PcapFile self;
  self.name_ = path == "-" ? "standard output" : path;
  const int fd = path == "-" ? dup(STDOUT_FILENO)
                             : open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (fd < 0) return SystemError("write " + self.name_);
  self.file_.reset(fdopen(fd, "w"));
  if (self.file_ == nullptr) return SystemError("write " + self.name_);
  const FileHeader header;
  std::fwrite(&header, sizeof(header), 1, self.file_.get());
  return self;
}

void PcapFile::Add(const v1::CapturedFrame& frame) {
  const int64_t microseconds = frame.time_ns() / 1000;
  const FrameHeader header = {static_cast<uint32_t>(microseconds / 1'000'000),
                              static_cast<uint32_t>(microseconds % 1'000'000),
                              static_cast<uint32_t>(frame.frame().size()), frame.length()};
  std::fwrite(&header, sizeof(header), 1, file_.get());
  std::fwrite(frame.frame().data(), 1, frame.frame().size(), file_.get());
}

absl::Status PcapFile::Flush() {
  const bool written = std::fflush(file_.get()) == 0 && std::ferror(file_.get()) == 0;
  if (written) return absl::OkStatus();
  return errno == EPIPE ? absl::CancelledError() : SystemError("write " + name_);
}

}  // namespace flowtier::cli
