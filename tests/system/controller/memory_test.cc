// A daemon with little memory refuses what it cannot hold, and can start again with what it has.

#include <filesystem>
#include <fstream>

#include "tests/lab/temp_dir.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;

class MemoryTest : public StartedTest<kDefaults> {
 protected:
  void RestartUnder(const std::string& limit) {
    SpoilDaemon();
    const std::string script = scripts_.path() + "/limited";
    std::ofstream(script) << "#!/bin/sh\nulimit " << limit << " && exec " << Must(lab::FindDaemon())
                          << " \"$@\"\n";
    std::filesystem::permissions(script, std::filesystem::perms::owner_all);
    testbed().daemon().SetBinary(script);
    Restart();
  }

  void Restart() {
    Must(testbed().daemon().Stop(SIGKILL));
    testbed().Restart();
  }

  absl::Status Block(uint32_t first, uint32_t count) const {
    const v1::Update model = Insert(RuleOf("ip,nw_src=11.0.0.0 actions=drop"));
    const auto make = [&](size_t index, v1::Update& update) {
      update = model;
      update.mutable_insert()->mutable_rule()->set_table((first + index) % 200 + 1);
      update.mutable_insert()->mutable_rule()->set_priority((first + index) / 200 + 1);
    };
    return api().Write({}, count, make).status();
  }

  const lab::TempDir scripts_ = Must(lab::TempDir::Create());
};

TEST_F(MemoryTest, WriteThatWouldNotFitIsRefusedAndWhatWasStoredLoadsAgain) {
  AddHosts(2);
  SetRules("actions=output:2");
  RestartUnder("-d 300000");
  const absl::Status refusal = Block(0, 400'000);
  EXPECT_EQ(ErrorReason(refusal), "NO_MEMORY");
  EXPECT_THAT(std::string(refusal.message()), HasSubstr("(ulimit -d) is 292 MB"));
  EXPECT_EQ(Must(api().GetStatus()).rules(), 1);

  uint32_t stored = 0;
  for (uint32_t step = 16'000; step >= 1000; step /= 4) {
    absl::Status status;
    while ((status = Block(stored, step)).ok()) stored += step;
    ASSERT_EQ(ErrorReason(status), "NO_MEMORY") << status;
  }
  EXPECT_GT(stored, 20'000);
  Restart();
  EXPECT_EQ(Must(api().GetStatus()).rules(), stored + 1);
  ExpectCarried("tc-bpf", {1, BuildFrame({})}, {{2, BuildFrame({})}});
  EXPECT_EQ(Write(Batch({DeleteRules("ip")})).removed(), stored);
}

TEST_F(MemoryTest, ItRunsInFourGigabytesOfAddressSpace) {
  AddHosts(2);
  RestartUnder("-v 4000000");
  SetRules("ip actions=ct(commit),normal");
  ExpectCarried("tc-bpf", {1, BuildFrame({})}, {{2, BuildFrame({})}});
}

}  // namespace
}  // namespace flowtier
