#include "datapath/base/memory_limits.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>

#include <array>
#include <fstream>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace flowtier {
namespace {

struct CgroupVersion {
  const char* controllers;  // As /proc/self/cgroup has them.
  const char* mount;
  const char* limit;
  const char* usage;
  const char* stat_prefix;
};

constexpr std::array<CgroupVersion, 2> kCgroupVersions = {{
    {"", "sys/fs/cgroup", "memory.max", "memory.current", ""},
    {"memory", "sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"},
}};

struct ResourceLimit {
  decltype(RLIMIT_AS) resource;
  size_t statm_field;
  const char* name;
};

constexpr std::array<ResourceLimit, 2> kResourceLimits = {{
    {RLIMIT_AS, 0, "the limit on address space (ulimit -v)"},
    {RLIMIT_DATA, 5, "the limit on data (ulimit -d)"},
}};

Descriptor OpenToRead(const std::filesystem::path& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

// Of a short file of numbers. Unset if it is none, as "max" is.
std::optional<size_t> NumberIn(const Descriptor& file, size_t field = 0) {
  std::array<char, 256> text;
  const ssize_t length = pread(file.Get(), text.data(), text.size(), 0);
  const std::vector<absl::string_view> fields =
      absl::StrSplit(absl::string_view(text.data(), std::max<ssize_t>(length, 0)), ' ');
  size_t number = 0;
  if (field < fields.size() && absl::SimpleAtoi(fields[field], &number)) return number;
  return std::nullopt;
}

absl::Status Shortage(absl::string_view name, size_t limit, size_t used, size_t wanted) {
  if (used + wanted <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("it takes ", wanted >> 20, " MB of spare memory, but ", used >> 20,
                   " MB are in use, and ", name, " is ", limit >> 20, " MB"));
}

}  // namespace

MemoryLimits::MemoryLimits(const std::filesystem::path& root)
    : statm_(OpenToRead(root / "proc/self/statm")) {
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const std::vector<std::string> parts = absl::StrSplit(line, absl::MaxSplits(':', 2));
    for (const CgroupVersion& version : kCgroupVersions) {
      if (parts.size() != 3 || parts[1] != version.controllers) continue;
      std::filesystem::path directory = root / version.mount;
      for (const std::filesystem::path& step : std::filesystem::path(parts[2])) {
        directory /= step.relative_path();
        Cgroup cgroup = {directory / version.limit, OpenToRead(directory / version.limit),
                         OpenToRead(directory / version.usage), version.stat_prefix};
        if (cgroup.limit) cgroups_.push_back(std::move(cgroup));
      }
    }
  }
}

absl::Status MemoryLimits::Check(size_t bytes) const {
  absl::Status status = CheckResourceLimits(bytes);
  for (const Cgroup& cgroup : cgroups_) status.Update(CheckCgroup(cgroup, bytes));
  return status;
}

// What has been freed still counts against these, and can be had again. Finding it takes a while.
absl::Status MemoryLimits::CheckResourceLimits(size_t bytes) const {
  for (const auto& [resource, field, name] : kResourceLimits) {
    rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    const size_t used = NumberIn(statm_, field).value_or(0) * getpagesize();
    if (used + bytes <= limit.rlim_cur) continue;
    const size_t freed = std::min(mallinfo2().fordblks, used);
    if (absl::Status status = Shortage(name, limit.rlim_cur, used - freed, bytes); !status.ok())
      return status;
  }
  return absl::OkStatus();
}

// Its usage includes cached files, which the kernel gives up when it must.
absl::Status MemoryLimits::CheckCgroup(const Cgroup& cgroup, size_t bytes) {
  const std::optional<size_t> limit = NumberIn(cgroup.limit);
  if (!limit || NumberIn(cgroup.usage).value_or(0) + bytes <= *limit) return absl::OkStatus();
  const auto in_use = [&] {
    size_t used = NumberIn(cgroup.usage).value_or(0);
    std::ifstream stat(cgroup.limit_path.parent_path() / "memory.stat");
    std::string name;
    for (size_t value = 0; stat >> name >> value;) {
      if (name == cgroup.stat_prefix + "active_file" ||
          name == cgroup.stat_prefix + "inactive_file")
        used -= std::min(value, used);
    }
    return used;
  };
  if (in_use() + bytes <= *limit) return absl::OkStatus();
  malloc_trim(0);
  return Shortage(cgroup.limit_path.string(), *limit, in_use(), bytes);
}

absl::Status CheckMemory(size_t bytes) {
  static const auto* const kLimits = new MemoryLimits("/");
  return kLimits->Check(bytes);
}

}  // namespace flowtier
