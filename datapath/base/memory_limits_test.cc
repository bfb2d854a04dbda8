#include "datapath/base/memory_limits.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

namespace flowtier {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr size_t kMb = 1 << 20;

class MemoryLimitsTest : public testing::Test {
 protected:
  ~MemoryLimitsTest() override { std::filesystem::remove_all(root_); }

  void Put(const std::string& path, const auto&... text) const {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << absl::StrCat(text..., "\n");
  }

  const std::filesystem::path root_ = std::filesystem::path(testing::TempDir()) / "memory_limits";
};

TEST_F(MemoryLimitsTest, ACgroupAboveItsOwnCountsAndCachedFilesDoNot) {
  Put("proc/self/cgroup", "0::/slice/service");
  Put("sys/fs/cgroup/slice/service/memory.max", "max");
  Put("sys/fs/cgroup/slice/memory.max", 100 * kMb);
  Put("sys/fs/cgroup/slice/memory.current", 90 * kMb);
  Put("sys/fs/cgroup/slice/memory.stat", "anon 1\nactive_file ", 10 * kMb, "\ninactive_file ",
      20 * kMb);
  const MemoryLimits limits(root_);
  EXPECT_EQ(limits.Check(40 * kMb), absl::OkStatus());
  EXPECT_THAT(std::string(limits.Check(41 * kMb).message()),
              AllOf(HasSubstr("60 MB are in use"), HasSubstr("slice/memory.max is 100 MB")));
  Put("sys/fs/cgroup/slice/memory.max", 101 * kMb);
  EXPECT_EQ(limits.Check(41 * kMb), absl::OkStatus());
}

TEST_F(MemoryLimitsTest, ReadsVersionOneOfCgroups) {
  Put("proc/self/cgroup", "5:cpu:/other\n4:memory:/\n0::/");
  Put("sys/fs/cgroup/memory/memory.limit_in_bytes", 100 * kMb);
  Put("sys/fs/cgroup/memory/memory.usage_in_bytes", 90 * kMb);
  Put("sys/fs/cgroup/memory/memory.stat", "active_file ", kMb, "\ntotal_active_file ", 10 * kMb);
  const MemoryLimits limits(root_);
  EXPECT_EQ(limits.Check(20 * kMb), absl::OkStatus());
  EXPECT_TRUE(absl::IsResourceExhausted(limits.Check(21 * kMb)));
}

}  // namespace
}  // namespace flowtier
