// The conventions of the API's writes.

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/system/harness/calls.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::absl::StatusCode;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Optional;
using ::testing::Property;

struct Tally {
  uint64_t added = 0;
  uint64_t changed = 0;
  uint64_t removed = 0;
  uint64_t unchanged = 0;
};

testing::Matcher<const v1::WriteResponse&> Reports(const Tally& tally) {
  using Reply = v1::WriteResponse;
  return testing::AllOf(Property("added", &Reply::added, tally.added),
                        Property("changed", &Reply::changed, tally.changed),
                        Property("removed", &Reply::removed, tally.removed),
                        Property("unchanged", &Reply::unchanged, tally.unchanged));
}

class WriteTest : public StartedTest<kDefaults> {
 protected:
  // Every refusal names its cause for programs too.
  absl::Status Refusal(const v1::WriteRequest& request) const {
    absl::Status status = api().Write(request).status();
    EXPECT_THAT(ErrorReason(status), Not(IsEmpty())) << status;
    return status;
  }

  void ExpectRules(std::vector<std::string> expected, const std::string& owner = "") const {
    v1::ListRulesRequest request;
    request.set_owner(owner);
    const v1::ListRulesResponse list = Must(api().ListRules(request));
    std::vector<std::string> listed;
    for (const v1::RuleState& state : list.rules()) listed.push_back(TextOf(state.rule()));
    for (std::string& text : expected) text = Canonical(text);
    EXPECT_THAT(listed, testing::UnorderedElementsAreArray(expected));
  }
};

TEST_F(WriteTest, InsertNeedsAFreeKeyAndDeleteATakenOne) {
  EXPECT_THAT(Write(Batch({Insert(RuleOf("tcp actions=1"))})), Reports({.added = 1}));
  EXPECT_EQ(Refusal(Batch({Insert(RuleOf("tcp actions=2"))})).code(), StatusCode::kAlreadyExists);
  EXPECT_EQ(Refusal(Batch({Delete(RuleOf("priority=1,tcp actions=1"))})).code(),
            StatusCode::kNotFound);
  ExpectRules({"tcp actions=1"});
  EXPECT_THAT(Write(Batch({Delete(RuleOf("tcp actions=drop"))})), Reports({.removed = 1}));
  ExpectRules({});
}

TEST_F(WriteTest, UpsertKeepsTheCountersOfOnlyAnIdenticalRule) {
  AddHosts(1);
  SetRules("cookie=1,tcp actions=drop\ncookie=2,udp actions=drop");
  Exchange({{1, BuildFrame({.proto = IPPROTO_TCP})}, {1, BuildFrame({})}}, 0);
  EXPECT_THAT(Write(Batch({Upsert(RuleOf("cookie=1,tcp actions=drop")),
                           Upsert(RuleOf("cookie=2,udp actions=2")),
                           Upsert(RuleOf("cookie=3,arp actions=2"))})),
              Reports({.added = 1, .changed = 1, .unchanged = 1}));
  EXPECT_EQ(CountsByCookie()[1].packets, 1);
  EXPECT_EQ(CountsByCookie()[2].packets, 0);
}

TEST_F(WriteTest, EachUpdateSeesThoseBeforeIt) {
  Write(Batch({Insert(RuleOf("tcp actions=1")), Insert(RuleOf("udp actions=1")), DeleteRules("tcp"),
               Insert(RuleOf("tcp actions=2")), Delete(RuleOf("udp actions=1"))}));
  ExpectRules({"tcp actions=2"});
}

TEST_F(WriteTest, BadUpdateIsNamedByIndexAndUndoesTheBatch) {
  const std::string& device = PlugHost().port();
  SetRules("arp actions=1");
  const uint64_t revision = Must(api().GetStatus()).revision();
  v1::Entity bad = RuleOf("udp actions=1");
  bad.mutable_rule()->set_table(255);
  for (const v1::Entity& entity : {bad, PortOf("nosuchdevice")}) {
    const absl::Status status = Refusal(Batch({DeleteRules(""), Insert(PortOf(device)),
                                               Insert(entity), Insert(RuleOf("tcp actions=1"))}));
    EXPECT_THAT(ErrorIndex(status), Optional(2));
    EXPECT_THAT(status.message(), HasSubstr(entity.has_rule() ? "table" : "nosuchdevice"));
  }
  ExpectRules({"arp actions=1"});
  EXPECT_EQ(Must(api().GetStatus()).ports(), 0);
  EXPECT_EQ(Must(api().GetStatus()).revision(), revision);
  EXPECT_THAT(Must(switch_ns().Output({"ip", "-details", "link", "show", device})),
              HasSubstr("promiscuity 0"));
}

TEST_F(WriteTest, SelectorDeletesByMatchTableAndCookie) {
  SetRules(R"(
      tcp,tp_dst=80 actions=1
      ip actions=1
      table=1,tcp actions=1
      table=2,cookie=0x17 actions=1
      table=3,cookie=0x27 actions=1)");
  EXPECT_THAT(Write(Batch({DeleteRules("table=0,tcp"), DeleteRules("cookie=0x10/0xf0"),
                           DeleteRules("arp")})),
              Reports({.removed = 2}));
  ExpectRules({"ip actions=1", "table=1,tcp actions=1", "table=3,cookie=0x27 actions=1"});
}

TEST_F(WriteTest, AnotherOwnersRuleIsChangedOnlyByForce) {
  Write(ReplaceRules("tcp actions=1\nudp actions=1", "alice"));
  v1::WriteRequest take = Batch({Upsert(RuleOf("tcp actions=2"))}, "bob");
  const absl::Status status = Refusal(take);
  EXPECT_EQ(status.code(), StatusCode::kPermissionDenied);
  EXPECT_THAT(status.message(), HasSubstr("alice"));
  EXPECT_EQ(Refusal(Batch({Delete(RuleOf("tcp actions=1"))}, "bob")).code(),
            StatusCode::kPermissionDenied);
  v1::WriteRequest sweep = Batch({DeleteRules("")}, "bob");
  EXPECT_EQ(Write(sweep).removed(), 0);

  take.set_force(true);
  Write(take);
  ExpectRules({"udp actions=1"}, "alice");
  ExpectRules({"tcp actions=2"}, "bob");
  sweep.set_force(true);
  EXPECT_EQ(Write(sweep).removed(), 2);
}

TEST_F(WriteTest, ReconcileRemovesOnlyTheOwnersUnmentionedEntitiesOfItsKinds) {
  Write(Batch({Insert(BridgeOf("other"))}, "alice"));
  Write(ReplaceRules("tcp actions=1\nudp actions=1", "alice"));
  Write(ReplaceRules("arp actions=1", "bob"));
  EXPECT_THAT(Write(ReplaceRules("tcp actions=1\nsctp actions=1", "alice")),
              Reports({.added = 1, .removed = 1, .unchanged = 1}));
  ExpectRules({"tcp actions=1", "sctp actions=1", "arp actions=1"});

  v1::WriteRequest elsewhere = ReplaceRules("", "alice");
  elsewhere.mutable_reconcile()->add_bridges("other");
  EXPECT_EQ(Write(elsewhere).removed(), 0);
  Write(ReplaceRules("", "alice"));
  ExpectRules({"arp actions=1"});
  EXPECT_EQ(Must(api().GetStatus()).bridges(), 2);
}

TEST_F(WriteTest, RepeatedRequestIdGetsTheSameReplyAndChangesNothing) {
  v1::WriteRequest request = Batch({Insert(RuleOf("tcp actions=1"))});
  request.set_request_id(absl::StrCat("at revision ", Must(api().GetStatus()).revision()));
  const v1::WriteResponse first = Write(request);
  SetRules("");
  EXPECT_EQ(Write(request).DebugString(), first.DebugString());
  ExpectRules({});

  request.set_owner("somebody else");
  Write(request);
  ExpectRules({"tcp actions=1"});
}

TEST_F(WriteTest, ExpectedRevisionAbortsAWriteThatLostARaceWithItsOwnOwner) {
  const uint64_t revision = Write(ReplaceRules("tcp actions=1", "alice")).revision();
  Write(ReplaceRules("arp actions=1", "bob"));
  EXPECT_EQ(Write(ReplaceRules("tcp actions=1", "alice")).revision(), revision);

  v1::WriteRequest request = ReplaceRules("udp actions=1", "alice");
  request.set_expected_revision(revision);
  EXPECT_EQ(Write(request).revision(), revision + 1);
  request.clear_updates();
  EXPECT_EQ(Refusal(request).code(), StatusCode::kAborted);
  ExpectRules({"udp actions=1"}, "alice");
}

TEST_F(WriteTest, ValidateOnlyReportsButDoesNotApply) {
  SetRules("tcp actions=1");
  v1::WriteRequest request = ReplaceRules("udp actions=1");
  *request.add_updates() = Insert(PortOf(PlugHost().port()));
  request.set_validate_only(true);
  EXPECT_THAT(Write(request), Reports({.added = 2, .removed = 1}));
  ExpectRules({"tcp actions=1"});
  EXPECT_EQ(Must(api().GetStatus()).ports(), 0);

  *request.add_updates() = Insert(PortOf("nosuchdevice"));
  EXPECT_THAT(ErrorIndex(Refusal(request)), Optional(2));
}

TEST_F(WriteTest, FieldFromANewerClientIsRefused) {
  v1::Entity rule = RuleOf("tcp actions=1");
  v1::Match& match = *rule.mutable_rule()->mutable_match();
  match.GetReflection()->MutableUnknownFields(&match)->AddVarint(999, 1);
  const absl::Status status = Refusal(Batch({Insert(RuleOf("udp actions=1")), Insert(rule)}));
  EXPECT_EQ(status.code(), StatusCode::kInvalidArgument);
  EXPECT_THAT(status.message(), HasSubstr("999"));
  EXPECT_THAT(ErrorIndex(status), Optional(1));
  ExpectRules({});
}

TEST_F(WriteTest, LosingARuleToAnotherOwnerAdvancesTheRevision) {
  v1::WriteRequest next = Batch({Insert(RuleOf("udp actions=1"))}, "alice");
  next.set_expected_revision(Write(Batch({Insert(RuleOf("tcp actions=1"))}, "alice")).revision());
  v1::WriteRequest theft = Batch({Delete(RuleOf("tcp actions=1"))}, "bob");
  theft.set_force(true);
  Write(theft);
  EXPECT_EQ(Refusal(next).code(), StatusCode::kAborted);
}

TEST_F(WriteTest, OwnersThatHaveNothingLeftDoNotPileUp) {
  SpoilDaemon();
  Write(Batch({Insert(RuleOf("arp actions=1"))}, "alice"));
  for (const bool add : {true, false}) {
    v1::WriteRequest request = Batch({}, "bob");
    request.set_force(true);
    for (int i = 0; i < 20'000; ++i) {
      const v1::Entity rule = RuleOf(absl::StrCat("udp,tp_dst=", i, " actions=1"));
      v1::Update& update = *request.add_updates() = add ? Insert(rule) : Delete(rule);
      if (add) update.set_owner(absl::StrCat("container", i));
    }
    Write(request);
  }
  const auto revisions = [&] { return Must(api().GetStatus()).owner_revisions(); };
  EXPECT_EQ(revisions().at("container7"), 2);
  Write(Batch({Insert(RuleOf("tcp actions=1"))}, "bob"));
  EXPECT_THAT(revisions(), testing::SizeIs(2));
  Must(testbed().daemon().Stop());
  testbed().Restart();
  EXPECT_THAT(revisions(), testing::SizeIs(2));
  EXPECT_GT(revisions().at("alice"), 0);
  EXPECT_GT(Write(Batch({Insert(RuleOf("udp actions=1"))}, "container7")).revision(), 2);
}

class StreamedWriteTest : public WriteTest {
 protected:
  StreamedWriteTest() { parts_.back().set_last(true); }

  std::vector<v1::WriteRequest> parts_ = {Batch({Insert(RuleOf("tcp actions=1"))}, "alice"),
                                          Batch({Insert(RuleOf("udp actions=1"))})};
};

TEST_F(StreamedWriteTest, AppliesWhenTheStreamCloses) {
  const auto nothing_yet = [&] {
    ExpectRules({});
    return true;
  };
  EXPECT_EQ(Must(WriteInParts(api(), parts_, nothing_yet)).added(), 2);
  ExpectRules({"tcp actions=1", "udp actions=1"}, "alice");
}

TEST_F(StreamedWriteTest, CancelledOneAppliesNothing) {
  // The call in between shares the connection, so by its end the daemon has the parts.
  const auto give_up = [&] { return !api().GetStatus().ok(); };
  for (int i = 0; i < Scaled(50, 10); ++i) {
    ASSERT_EQ(WriteInParts(api(), parts_, give_up).status().code(), StatusCode::kCancelled);
    ExpectRules({});
  }
}

TEST_F(StreamedWriteTest, OneThatBreaksOffAppliesNothing) {
  parts_.back().set_owner("\xff");  // Not UTF-8, so the daemon cannot parse the message.
  EXPECT_THAT(WriteInParts(api(), parts_, [] { return true; }).status().message(),
              HasSubstr("`last`"));
  ExpectRules({});
}

TEST_F(StreamedWriteTest, IndexOfABadUpdateCountsAcrossMessages) {
  parts_.push_back(parts_[1]);
  parts_[1].clear_last();
  EXPECT_THAT(ErrorIndex(WriteInParts(api(), parts_, [] { return true; }).status()), Optional(2));
  ExpectRules({});
}

TEST_F(StreamedWriteTest, LaterPartMayNameAPortAndHaveAnyNumberOfUpdates) {
  const Host& host = PlugHost();
  parts_.assign(2, {});
  *parts_[0].add_updates() = Insert(PortOf(host.port()));
  const v1::Update plain = Upsert(RuleOf("arp actions=drop"));
  v1::Update named = Upsert(RuleOf("ip actions=output:7"));
  named.mutable_upsert()
      ->mutable_rule()
      ->mutable_actions(0)
      ->mutable_output()
      ->mutable_port()
      ->set_name(host.port());
  *parts_[1].add_updates() = named;
  for (int i = 0; i < 17'000; ++i) *parts_[1].add_updates() = plain;
  *parts_[1].add_updates() = Upsert(RuleOf("ipv6 actions=drop"));
  parts_[1].set_last(true);
  EXPECT_EQ(Must(WriteInParts(api(), parts_, [] { return true; })).added(), 4);
}

TEST_F(StreamedWriteTest, ThousandsOfRulesGoInAndAreListed) {
  const int count = Scaled(60'000, 3000);
  const auto make = [](size_t i, v1::Update& update) {
    update = Insert(RuleOf(absl::StrCat("tcp,tp_dst=", i, " actions=1")));
  };
  EXPECT_EQ(Must(api().Write({}, count, make)).added(), count);
  EXPECT_EQ(Must(api().ListRules()).rules_size(), count);
}

}  // namespace
}  // namespace flowtier
