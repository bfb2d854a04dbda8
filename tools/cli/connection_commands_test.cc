// The commands that show connections and their flows' stages.

#include "tools/cli/cli_fixture.h"

namespace flowtier {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// Clients at p1 reach the server 10.0.0.2 at p2 by the address 10.0.0.100.
class ConnectionCliTest : public CliTest {
 protected:
  void SetUp() override {
    CliTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    Ok("port add p1");
    Ok("port add p2");
    Ok("rule load -",
       "ip actions=ct(table=1,zone=1,nat)\n"
       "table=1,in_port=p1,ip,ct_state=+new "
       "actions=ct(commit,zone=1,nat(dst=10.0.0.2,persistent)),output:p2\n"
       "table=1,in_port=p1,ct_state=+est actions=output:p2\n"
       "table=1,in_port=p2,ct_state=+est+rpl actions=output:p1\n");
  }

  void Pass(const char* from, const char* to, const FrameSpec& spec) {
    const auto sender = lab::FrameSocket::Open(*hosts_, from);
    const auto receiver = lab::FrameSocket::Open(*hosts_, to);
    ASSERT_TRUE(sender.ok() && receiver.ok());
    ASSERT_EQ(sender->Send(BuildFrame(spec)), absl::OkStatus());
    ASSERT_EQ(receiver->Receive().status(), absl::OkStatus());
  }

  // Two UDP requests and one reply.
  void Converse(uint16_t client_port) {
    for (int i = 0; i < 2; ++i) Pass("h1", "h2", {.dst = "10.0.0.100", .src_port = client_port});
    Pass("h2", "h1",
         {.src = "10.0.0.2", .dst = "10.0.0.1", .src_port = 2000, .dst_port = client_port});
  }
};

TEST_F(ConnectionCliTest, ListShowsCountersAgeAndAddressesAsText) {
  EXPECT_THAT(Json<v1::ListConnectionsResponse>("conn list").connections(), testing::IsEmpty());
  Converse(1000);
  Converse(1001);
  EXPECT_THAT(Ok("conn list"),
              AllOf(ContainsRegex("PHASE +PACKETS +BYTES +AGE +EXPIRES"),
                    ContainsRegex("10.0.0.1:1000 > 10.0.0.100:2000 +10.0.0.2:2000 > 10.0.0.1:1000 "
                                  "+udp_replied +2/1 +[0-9]+/[0-9]+ +[0-9]+s +[0-9]+s\n")));

  const std::string json = Ok("conn list --json");
  EXPECT_THAT(json, AllOf(HasSubstr(R"("destination_text": "10.0.0.100")"),
                          HasSubstr(R"("source_text": "10.0.0.2")")));
  v1::ListConnectionsResponse reply;
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(json, &reply, options).ok()) << json;
  ASSERT_EQ(reply.connections_size(), 2);
  EXPECT_EQ(reply.connections(0).original_counters().packets(), 2);
  EXPECT_THAT(Ok("rule list"), HasSubstr("nat(dst=10.0.0.2,persistent)"));
}

TEST_F(ConnectionCliTest, ABackEndsConnectionsAreSelectedByTheirReplies) {
  Converse(1000);
  Converse(1001);
  EXPECT_THAT(Ok("conn list --reply udp,tp_dst=1001"),
              AllOf(HasSubstr(":1001"), Not(HasSubstr(":1000"))));
  EXPECT_THAT(Refused("conn flush --reply nw_src=10.0.0.2"), HasSubstr("--reply: "));
  EXPECT_THAT(Refused("conn flush --reply ip,nw_ttl=1"), HasSubstr("nw_ttl"));
  EXPECT_THAT(Run({"conn", "flush", "--reply", ""}).err, HasSubstr("it is empty"));
  EXPECT_EQ(Ok("conn flush ip,nw_dst=10.0.0.2"), "0 removed\n");
  EXPECT_EQ(Ok("conn flush --reply ip,nw_src=10.0.0.100"), "0 removed\n");
  EXPECT_EQ(Ok("conn flush --reply ip,nw_src=10.0.0.2 udp,tp_src=1000"), "1 removed\n");
  EXPECT_EQ(Ok("conn flush --reply ip,nw_src=10.0.0.2"), "1 removed\n");
}

TEST_F(ConnectionCliTest, ExplainTellsTheStagesAsOneStory) {
  EXPECT_THAT(Ok("explain in_port=p1,udp,nw_src=10.0.0.1,nw_dst=10.0.0.100"),
              ContainsRegex("\nactions: +set_field:10.0.0.2->nw_dst,output:2\n"
                            "stage 1: +[^\n]* actions=ct\\([^\n]*,recirc\\([0-9]+\\)\n"
                            "(stage [2-9]: +recirc_id=[0-9]+, [^\n]*\n)+tier: "));

  const std::string reply = "explain in_port=p2,udp,nw_src=10.0.0.2,nw_dst=10.0.0.1";
  EXPECT_THAT(Ok(reply), HasSubstr("table 1:   no rule matches"));
  for (const char* state : {"trk,est,rpl", "est,rpl", "trk|est|rpl", "+trk+est+rpl"}) {
    EXPECT_THAT(Ok(absl::StrCat(reply, " --ct-next ", state)), HasSubstr("actions:   output:1\n"));
  }
  EXPECT_THAT(Refused(reply + " --ct-next new,est"), HasSubstr("both new and est"));
  EXPECT_THAT(Refused(reply + " --ct-next est --ct-next nwe"), HasSubstr("--ct-next nwe: "));
  EXPECT_THAT(Refused(reply + ",ct_state=+trk+est"), HasSubstr("--ct-next"));
  EXPECT_EQ(Json<v1::GetStatusResponse>("status").connections(), 0);
}

TEST_F(ConnectionCliTest, EachCtNextIsForOneCt) {
  Ok("rule load --replace -",
     "ip actions=ct(table=1,zone=1)\n"
     "table=1,ip,ct_state=+est actions=ct(table=2,zone=2)\n"
     "table=2,ct_state=+inv actions=output:p2\n");
  EXPECT_THAT(Ok("explain --ct-next est --ct-next inv in_port=p1,udp"),
              HasSubstr("actions:   output:2\n"));
  EXPECT_THAT(Ok("explain --ct-next inv --ct-next est in_port=p1,udp"),
              HasSubstr("table 1:   no rule matches"));
}

TEST_F(ConnectionCliTest, FlowsShowTheirStagesAndNoLongReasonTwice) {
  Converse(1000);
  const auto staged = AllOf(ContainsRegex(" actions=ct\\([^\n]*zone=1,nat\\),recirc\\([0-9]+\\)\n"),
                            ContainsRegex("recirc_id=[0-9]+, [^\n]*ct_state=[^\n]*output:1\n"));
  EXPECT_TRUE(os::WaitFor([&] { return testing::Value(Ok("flow list"), staged); }))
      << Ok("flow list");
  EXPECT_THAT(Ok("top --count 1 --interval 0.1"), staged);

  std::string previous;
  for (const absl::string_view line : absl::StrSplit(Ok("flow list"), '\n')) {
    if (!absl::StartsWith(line, "    not in hw: ") || line.size() < 80) continue;
    EXPECT_NE(std::exchange(previous, std::string(line)), line);
  }
}

TEST_F(ConnectionCliTest, AFlowAfterASelectGroupNamesItsBucket) {
  Ok("group add group_id=1,type=select,bucket=output:p2,bucket=output:p2");
  Ok("rule load --replace -", "in_port=p1,ip actions=group:1");
  Pass("h1", "h2", {});
  const auto staged =
      AllOf(ContainsRegex(" actions=group:1,recirc\\([0-9]+\\)\n"),
            ContainsRegex("recirc_id=[0-9]+, bucket=[01][^\n]* actions=output:2\n"));
  EXPECT_TRUE(os::WaitFor([&] { return testing::Value(Ok("flow list"), staged); }))
      << Ok("flow list");
}

}  // namespace
}  // namespace flowtier
