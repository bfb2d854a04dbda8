// MappedFile: a header and an array of records, in a file that is mapped into memory. What is
// stored there outlives the process at once, and reaches the disk when the kernel sees fit.
//
// Records keep their addresses as it grows. For one thread at a time.

#ifndef FLOWTIER_DATAPATH_BASE_MAPPED_FILE_H_
#define FLOWTIER_DATAPATH_BASE_MAPPED_FILE_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "datapath/base/posix.h"

namespace flowtier {

class MappedFile {
 public:
  struct Format {
    uint32_t version;
    uint32_t record_bytes;
    uint64_t tag;  // What its contents are only good for.

    friend bool operator==(const Format&, const Format&) = default;
  };

  struct Header {
    Format format;
    uint64_t nonce;     // Random, from when it was last emptied.
    uint64_t words[5];  // The owner's.
  };

  // With an empty path it is only in memory. Empties a file of any other format. A record whose
  // first word is zero is free.
  static absl::StatusOr<MappedFile> Open(const std::filesystem::path& path, Format format);

  // If the file has the `older` format, gives it the new one, whose records go on with more bytes.
  // Those are zero. A kill leaves the one or the other.
  static absl::Status Extend(const std::filesystem::path& path, Format older, Format format);

  Header& GetHeader() const { return *mappings_.front().At<Header>(); }

  // Those that were in use when it was opened.
  std::vector<void*> TakeInherited() { return std::move(inherited_); }

  // A free record, whose first word the caller sets last. Null if the disk is full.
  void* Allocate();
  void Free(void* record);

 private:
  absl::Status Resize(size_t records);

  std::filesystem::path path_;
  Descriptor file_;
  std::vector<Mapping> mappings_;  // One for each time that it has grown.
  size_t record_bytes_ = 0;
  size_t records_ = 0;
  std::vector<void*> free_;
  std::vector<void*> inherited_;
  bool complained_ = false;
};

// Keeps the stores before it ahead of those after it, for a reader who comes after a kill.
inline void OrderStores() { asm volatile("" ::: "memory"); }

// Differs after a reboot, and in another network namespace.
absl::StatusOr<uint64_t> BootStamp();

// The same in every run and release, as absl::Hash is not.
uint64_t StableHash(absl::string_view bytes);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_BASE_MAPPED_FILE_H_
