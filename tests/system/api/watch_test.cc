// Following a switch's state with Watch.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/system/harness/calls.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Not;

// "TYPE_PUT rule 5", where 5 is the cookie.
std::string Summary(const v1::Event& event) {
  std::string type = v1::Event::Type_Name(event.type());
  if (event.has_bridge()) return type + " bridge " + event.bridge().bridge().name();
  if (event.has_port()) return absl::StrCat(type, " port ", event.port().status().number());
  if (event.has_rule()) return absl::StrCat(type, " rule ", event.rule().rule().cookie());
  if (event.has_flow()) return type + " flow " + TierOf(event.flow());
  return type;
}

class Watcher {
 public:
  explicit Watcher(const std::string& address, const v1::WatchRequest& request = {})
      : replies_(Watch(address, request)) {}

  // The events up to the end of the reply that has `last`.
  std::vector<std::string> Until(const std::string& last) {
    std::vector<std::string> events;
    while (std::ranges::count(events, last) == 0) {
      const v1::WatchResponse reply = Must(replies_());
      for (const v1::Event& event : reply.events()) events.push_back(Summary(event));
      resume_.set_resume_token(reply.resume_token());
    }
    return events;
  }

  // Reads on until the stream fails.
  absl::Status End() {
    while (true) {
      if (const auto reply = replies_(); !reply.ok()) return reply.status();
    }
  }

  const v1::WatchRequest& resume() const { return resume_; }

 private:
  Replies<v1::WatchResponse> replies_;
  v1::WatchRequest resume_;
};

void ExpectFellBehind(const absl::Status& status) {
  EXPECT_EQ(status.code(), absl::StatusCode::kOutOfRange) << status;
  EXPECT_EQ(ErrorReason(status), "FELL_BEHIND");
}

using WatchTest = StartedTest<kDefaults>;

TEST_F(WatchTest, SendsASnapshotAMarkerAndThenChanges) {
  AddHosts(1);
  SetRules("cookie=1,tcp actions=1");
  Watcher watcher(address());
  EXPECT_THAT(
      watcher.Until("TYPE_SYNCED"),
      ElementsAre("TYPE_PUT bridge default", "TYPE_PUT port 1", "TYPE_PUT rule 1", "TYPE_SYNCED"));
  Write(Batch({Insert(RuleOf("cookie=2,udp actions=1"))}));
  Write(Batch({DeleteRules("tcp")}));
  Write(Batch({Delete(PortOf(host(1).port()))}));
  EXPECT_THAT(watcher.Until("TYPE_DELETED port 1"),
              ElementsAre("TYPE_PUT rule 2", "TYPE_DELETED rule 1", "TYPE_DELETED port 1"));
}

TEST_F(WatchTest, ShowsOnlyTheOwnerAskedFor) {
  Write(ReplaceRules("cookie=1,tcp actions=1", "alice"));
  Write(ReplaceRules("cookie=2,udp actions=1", "bob"));
  v1::WatchRequest request;
  request.set_owner("bob");
  Watcher watcher(address(), request);
  EXPECT_THAT(watcher.Until("TYPE_SYNCED"), ElementsAre("TYPE_PUT rule 2", "TYPE_SYNCED"));
  Write(ReplaceRules("", "alice"));
  Write(ReplaceRules("", "bob"));
  EXPECT_THAT(watcher.Until("TYPE_DELETED rule 2"), ElementsAre("TYPE_DELETED rule 2"));
}

TEST_F(WatchTest, ReportsPlacementAndWhyARuleExpired) {
  AddHosts(1);
  v1::WatchRequest request;
  request.set_placement(true);
  Watcher watcher(address(), request);
  watcher.Until("TYPE_SYNCED");
  host(1).Send(BuildFrame({}));
  watcher.Until("TYPE_PUT flow tc-bpf");

  SetRules("cookie=1,idle_timeout=1,tcp actions=1");
  watcher.Until("TYPE_IDLE_TIMEOUT rule 1");
  SetRules("cookie=2,hard_timeout=1,tcp actions=1");
  watcher.Until("TYPE_HARD_TIMEOUT rule 2");
}

TEST_F(WatchTest, ResumesWithTheChangesItMissedAndNoSnapshot) {
  SetRules("cookie=1,tcp actions=1");
  v1::WatchRequest resume;
  {
    Watcher first(address());
    first.Until("TYPE_SYNCED");
    resume = first.resume();
  }
  ASSERT_THAT(resume.resume_token(), Not(IsEmpty()));
  Write(Batch({Insert(RuleOf("cookie=2,udp actions=1"))}));
  std::vector<std::string> events = Watcher(address(), resume).Until("TYPE_PUT rule 2");
  std::erase(events, "TYPE_SYNCED");
  EXPECT_THAT(events, ElementsAre("TYPE_PUT rule 2"));
}

TEST_F(WatchTest, TokenFromBeforeARestartHasFallenBehind) {
  Watcher first(address());
  first.Until("TYPE_SYNCED");
  EXPECT_EQ(Must(testbed().daemon().Stop()), 0);  // An open Watch does not hold it up.
  testbed().Restart();
  ExpectFellBehind(Watcher(address(), first.resume()).End());
}

TEST_F(WatchTest, SlowReaderIsToldThatItFellBehind) {
  Watcher watcher(address());
  watcher.Until("TYPE_SYNCED");
  const uint64_t backlog = Must(api().GetCapabilities()).limits().at("watch_events");
  std::string rules;
  constexpr uint64_t kRules = 4096;
  for (uint64_t i = 0; i < kRules; ++i)
    absl::StrAppend(&rules, "dl_type=", 0x9000 + i, " actions=\n");
  const v1::WriteRequest fill = ReplaceRules(rules);
  // The connection's buffers take some events too.
  for (uint64_t changes = 0; changes < backlog + 2 * kRules; changes += 2 * kRules) {
    Write(fill);
    SetRules("");
  }
  ExpectFellBehind(watcher.End());
}

}  // namespace
}  // namespace flowtier
