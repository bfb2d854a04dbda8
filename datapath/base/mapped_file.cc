#include "datapath/base/mapped_file.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <random>

#include "datapath/base/status_macros.h"
#include "spdlog/spdlog.h"

namespace flowtier {

absl::StatusOr<MappedFile> MappedFile::Open(const std::filesystem::path& path, Format format) {
  MappedFile self;
  self.path_ = path;
  self.record_bytes_ = format.record_bytes;
  self.file_ = Descriptor(path.empty() ? memfd_create("flowtier", MFD_CLOEXEC)
                                       : open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  struct stat file;
  if (!self.file_ || fstat(self.file_.Get(), &file) != 0)
    return SystemError("open " + path.string());

  if (Header header; pread(self.file_.Get(), &header, sizeof(header), 0) == sizeof(header) &&
                     header.format == format) {
    RETURN_IF_ERROR(self.Resize((file.st_size - sizeof(Header)) / format.record_bytes));
    return self;
  }
  if (ftruncate(self.file_.Get(), 0) != 0) return SystemError("empty " + path.string());
  RETURN_IF_ERROR(self.Resize(0));
  std::random_device random;
  self.GetHeader().nonce = uint64_t{random()} << 32 | random();
  OrderStores();
  self.GetHeader().format = format;
  return self;
}

absl::Status MappedFile::Extend(const std::filesystem::path& path, Format older, Format format) {
  Header header{};
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(&header), sizeof(header));
  if (header.format != older) return absl::OkStatus();

  const std::filesystem::path draft = path.string() + ".new";
  unlink(draft.c_str());
  ASSIGN_OR_RETURN(MappedFile from, Open(path, older));
  ASSIGN_OR_RETURN(MappedFile to, Open(draft, format));
  const std::vector<void*> records = from.TakeInherited();
  RETURN_IF_ERROR(to.Resize(records.size()));
  for (const void* record : records) std::memcpy(to.Allocate(), record, older.record_bytes);
  header.format = format;
  to.GetHeader() = header;
  return rename(draft.c_str(), path.c_str()) == 0 ? absl::OkStatus()
                                                  : SystemError("replace " + path.string());
}

// The blocks are set aside now, since a store to one that a full disk cannot give is fatal.
absl::Status MappedFile::Resize(size_t records) {
  const size_t bytes = sizeof(Header) + records * record_bytes_;
  if (const int error = posix_fallocate(file_.Get(), 0, bytes)) {
    return SystemError("grow " + path_.string(), error);
  }
  const size_t page = getpagesize();
  const size_t start =
      mappings_.empty() ? 0 : (sizeof(Header) + records_ * record_bytes_) / page * page;
  ASSIGN_OR_RETURN(Mapping mapping, Mapping::Create(bytes - start, file_.Get(), start));
  // Reading the new part of a file that has just grown would fault in all its pages at once.
  const bool all_free = !mappings_.empty();
  for (size_t i = records; i-- > records_;) {
    auto* record = mapping.At<uint64_t>(sizeof(Header) + i * record_bytes_ - start);
    (all_free || *record == 0 ? free_ : inherited_).push_back(record);
  }
  mappings_.push_back(std::move(mapping));
  records_ = records;
  return absl::OkStatus();
}

void* MappedFile::Allocate() {
  if (free_.empty()) {
    const absl::Status grown = Resize(records_ + std::max<size_t>(records_ / 4, 256));
    if (!grown.ok() && !complained_) {
      spdlog::error("new entries cannot be stored: {}", std::string(grown.message()));
    }
    complained_ = !grown.ok();
    if (!grown.ok()) return nullptr;
  }
  void* record = free_.back();
  free_.pop_back();
  std::memset(record, 0, record_bytes_);
  return record;
}

void MappedFile::Free(void* record) {
  *static_cast<uint64_t*>(record) = 0;
  OrderStores();
  free_.push_back(record);
}

absl::StatusOr<uint64_t> BootStamp() {
  std::string boot;
  uint64_t netns = 0;
  socklen_t length = sizeof(netns);
  const Descriptor probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> boot) ||
      getsockopt(probe.Get(), SOL_SOCKET, SO_NETNS_COOKIE, &netns, &length) != 0) {
    return SystemError("identify this boot and network namespace");
  }
  return StableHash(absl::StrCat(boot, "/", netns));
}

// FNV-1a.
uint64_t StableHash(absl::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const uint8_t byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

}  // namespace flowtier
