// `flowtier bench` with real subjects, for moments at a time. No test here depends on any speed.

#include <gmock/gmock.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/lab/daemon.h"
#include "tests/lab/frame_socket.h"
#include "tests/lab/temp_dir.h"
#include "tests/lab/veth.h"
#include "tools/bench/flows.h"
#include "tools/bench/rig/bare_program.h"
#include "tools/bench/rig/rig.h"
#include "tools/bench/runner/formats.h"
#include "tools/bench/runner/usage.h"

namespace flowtier::bench {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Fields = google::protobuf::Map<std::string, google::protobuf::Value>;

class BenchTest : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
    ns_ = lab::Namespace::Create().value();
  }

  os::CommandResult Run(const std::string& arguments) const {
    const std::string command =
        "tools/cli/flowtier bench " + arguments +
        (absl::StrContains(arguments, "--seconds") ? "" : " --seconds 0.03");
    return ns_->Run(absl::StrSplit(command, ' '), {.timeout = absl::Minutes(4)}).value();
  }

  // All of which must have been measured.
  std::vector<Fields> Rows(const std::string& arguments, int rounds = 1) const {
    const os::CommandResult result = Run(absl::StrCat("--json --rounds ", rounds, " ", arguments));
    EXPECT_EQ(result.exit_status, 0) << result.err;
    google::protobuf::Struct json;
    EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(result.out, &json).ok()) << result.out;
    std::vector<Fields> rows;
    for (const auto& row : (*json.mutable_fields())["rows"].list_value().values()) {
      rows.push_back(row.struct_value().fields());
      EXPECT_TRUE(rows.back().at("value").has_number_value()) << row.DebugString();
    }
    return rows;
  }

  std::optional<lab::Namespace> ns_;
  const lab::TempDir dir_ = lab::TempDir::Create().value();
};

TEST_F(BenchTest, EachSubjectForwardsAndTheReportHasItAll) {
  const os::CommandResult result =
      Run("--rounds 2 --flows 9 --subjects bare-xdp,bare-afxdp,bridge,mirred,ovs-afxdp,flowtier,"
          "flowtier-user,flowtier-hw --report " +
          dir_.path());
  ASSERT_EQ(result.exit_status, 0) << result.err;
  EXPECT_THAT(result.err, HasSubstr("[1/1] rate: port, l3, 9 flows"));
  for (const char* line :
       {"\nbare-afxdp +rate [^\n]* x bare-xdp", "\nbridge +rate", "\nmirred +rate",
        "\novs-afxdp +rate [^\n]*caches", "\nflowtier +rate [^\n]*xdp 100",
        "\nflowtier-user +rate [^\n]*user 100", "\nflowtier-hw skipped: hw is"}) {
    EXPECT_THAT(result.out, testing::ContainsRegex(line));
  }
  EXPECT_EQ(std::ranges::count(os::ReadFile(dir_.path() + "/results.csv").value(), '\n'), 9);
  EXPECT_THAT(os::ReadFile(dir_.path() + "/report.html").value(),
              testing::AllOf(HasSubstr("<svg"), HasSubstr("flowtier-hw")));
}

TEST_F(BenchTest, FramesComeBackEditedThroughEveryGuest) {
  std::vector<std::string> tiers;
  for (const Fields& row :
       Rows("--subjects flowtier --topology pvp,container --tap-offloads off,on "
            "--layer l2 --action mac,vlan --size 1514 --flows 9")) {
    tiers.push_back(row.at("tiers").string_value());
  }
  ASSERT_EQ(tiers.size(), 6);
  EXPECT_EQ(tiers[0], "xdp 100.00%");
  EXPECT_EQ(tiers[5], "tc-bpf 100.00%");
}

TEST_F(BenchTest, NatIsMeasuredOnEstablishedConnections) {
  const std::vector<Fields> rows = Rows("--subjects flowtier,ovs-afxdp --action nat --flows 9");
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[0].at("tiers").string_value(), "xdp 100.00%");
}

TEST_F(BenchTest, NatIsComparedWithLinuxAndWithAnotherBuild) {
  const std::string other = dir_.path() + "/flowtierd";
  ASSERT_TRUE(os::WriteFile(
                  other, "#!/bin/sh\nexec " + lab::FindDaemon().value() + " \"$@\" --tiers user\n")
                  .ok());
  std::filesystem::permissions(other, std::filesystem::perms::owner_all);
  const std::vector<Fields> rows =
      Rows("--subjects flowtier,nftables --action nat --flows 9 --baseline-daemon " + other);
  ASSERT_EQ(rows.size(), 3);
  EXPECT_EQ(rows[0].at("user_percent").number_value(), 100);
  EXPECT_LT(rows[1].at("user_percent").number_value(), 100);
  EXPECT_EQ(rows[1].at("ratio_baseline").string_value(), "flowtier-baseline");
  EXPECT_THAT(Run("--subjects flowtier-baseline").err, HasSubstr("needs --baseline-daemon"));
}

TEST_F(BenchTest, RequestsAreAnsweredThroughEachFirewall) {
  const std::vector<Fields> rows = Rows("--action snat --measure short-tcp,short-udp,long-tcp", 2);
  ASSERT_EQ(rows.size(), 3 * 2 * 3);  // Measures, figures and subjects.
  for (const Fields& row : rows) {
    const std::string& subject = row.at("subject").string_value();
    EXPECT_GT(row.at("value_min").number_value(), 0) << subject;
    EXPECT_TRUE(row.at("failures").has_number_value()) << subject;
    EXPECT_EQ(row.at("failures").number_value(), 0) << subject;
    EXPECT_EQ(row.at("tiers").has_string_value(), subject != "nftables") << subject;
  }
}

// The second round repeats the first one's packets, so it passes only if the tables were emptied.
TEST_F(BenchTest, NewConnectionsAreNewToEverySubjectInEveryRound) {
  const std::vector<Fields> rows =
      Rows("--measure new-flows --action nat,snat,balance --flows 2000", 2);
  EXPECT_EQ(rows.size(), 3 * 3);
  for (const Fields& row : rows) EXPECT_EQ(row.at("figure").string_value(), "new connections");
}

TEST_F(BenchTest, EdgeWorkloadsRunInTheKernelBesideLinuxsOwnWays) {
  std::vector<std::string> carriers;
  for (const char* arguments : {"--action vxlan,route,block --flows 2000",
                                "--action tenant --measure tcp-rr --seconds 0.3"}) {
    for (const Fields& row : Rows(arguments)) {
      const std::string& tiers = row.at("tiers").string_value();
      if (row.at("subject").string_value() == "bare-xdp") continue;
      carriers.push_back(tiers.empty() ? row.at("subject").string_value() : tiers);
    }
  }
  EXPECT_THAT(carriers, ElementsAre("xdp 100.00%", "linux-router", "xdp 100.00%", "nftables",
                                    "xdp 100.00%", "router-namespace", HasSubstr("tc-bpf")));
}

TEST_F(BenchTest, GeneveIsMeasuredUnlessTheKernelLacksIt) {
  const std::string arguments = "--action geneve --subjects flowtier --flows 9 --seconds 0.3";
  if (ns_->Ip({"link add probe type geneve external"}).ok()) {
    EXPECT_EQ(Rows(arguments).at(0).at("tiers").string_value(), "xdp 100.00%");
  } else {
    EXPECT_THAT(Run(arguments).out,
                HasSubstr("skipped: port tunnel: this kernel has no geneve devices"));
  }
}

TEST_F(BenchTest, EveryMeasureGivesItsFigures) {
  std::vector<std::string> figures;
  for (const Fields& row : Rows("--subjects flowtier --flows 9 --offered 2000 --measure "
                                "zero-loss,latency,cpu,tcp,tcp-rr,new-flows,load,change,memory")) {
    figures.push_back(row.at("figure").string_value());
  }
  EXPECT_THAT(figures, ElementsAre("zero-loss rate", "latency p50", "latency p99", "processor",
                                   "throughput", "round trip p50", "new flows", "time to load",
                                   "time to take effect", "resident", "BPF objects", "idle"));
  EXPECT_EQ(Rows("--subjects bare-xdp,flowtier --topology drop --flows 9").size(), 2);
}

TEST_F(BenchTest, BorrowsOnlyIdleDevicesThatAreNamedAndGivesThemBack) {
  const lab::Namespace generator = lab::Namespace::Create().value();
  for (const char* name : {"a", "b"}) {
    ASSERT_TRUE(lab::AddVeth(*ns_, generator,
                             {.port = name + std::string("0"), .device = name + std::string("1")})
                    .ok());
  }
  const std::string arguments = "--devices a0,b0 --subjects mirred,flowtier --flows 1";
  EXPECT_THAT(Run(arguments).err, HasSubstr("a0 may be in use"));
  EXPECT_THAT(Run("--devices c0,b0 --flows 1").err, HasSubstr("no device c0"));
  ASSERT_TRUE(ns_->Ip({"link set a0 down", "link set b0 down"}).ok());
  EXPECT_THAT(Run(arguments + " --queues 2").err, HasSubstr("a0 has 1 receive queues, not 2"));

  const lab::FrameSocket socket = lab::FrameSocket::Open(generator, "a1").value();
  const std::jthread sender([&](const std::stop_token& stop) {
    for (int i = 0; i < 200'000 && !stop.stop_requested(); ++i) {
      socket.Send(FrameFrom(0)).IgnoreError();
      absl::SleepFor(absl::Microseconds(500));
    }
  });
  EXPECT_EQ(Rows(arguments + " --seconds 0.3").size(), 2);
  const std::string links = ns_->Output({"ip", "-details", "link", "show", "type", "veth"}).value();
  EXPECT_THAT(links, testing::AllOf(HasSubstr("a0@"), HasSubstr("b0@")));
  EXPECT_THAT(links, testing::Not(testing::ContainsRegex(",UP|promiscuity 1|ftp-")));
}

TEST_F(BenchTest, WireNoticesASwitchThatLosesFramesOrSkipsTheirEdits) {
  const Scenario scenario = {.flows = 3, .action = Action::kMac};
  const Workload workload = MakeWorkload(scenario).value();
  const int cpu = AllowedCpus()[0];
  const auto rig =
      Rig::Create(scenario, workload, {.affinity = {{cpu}, cpu}, .edits = true}).value();
  const Wire::Run run = rig->wire->Spin({cpu}, absl::Milliseconds(20)).value();
  EXPECT_EQ(run.arrived, 0);
  EXPECT_EQ(run.lost, run.sent);
  EXPECT_GT(run.sent, 0);

  const Descriptor program = AttachBareRedirect(rig->switch_ns, "in", "out").value();
  EXPECT_TRUE(absl::IsDataLoss(rig->wire->Spin({cpu}, absl::Milliseconds(20)).status()));
}

TEST_F(BenchTest, LoopStopsAtTheLapsThatWereAskedForWhereverItsFramesComeBack) {
  const std::vector<int> all = AllowedCpus();
  for (const Topology topology : {Topology::kPort, Topology::kPvp}) {
    const Scenario scenario = {.topology = topology, .flows = 3000};
    const Workload workload = MakeWorkload(scenario).value();
    const auto rig =
        Rig::Create(scenario, workload, {.width = {.queues = 2}, .affinity = {{all.front()}}})
            .value();
    std::vector<Descriptor> programs;
    for (const Rig::Hop& hop : rig->Hops()) {
      programs.push_back(AttachBareRedirect(rig->switch_ns, hop.from, hop.to).value());
    }
    for (const std::vector<int>& cpus : {std::vector{all.back()}, {all.front(), all.back()}}) {
      EXPECT_EQ(rig->wire->Spin(cpus, os::kPatience, scenario.flows).value().arrived,
                scenario.flows);
    }
  }
}

TEST_F(BenchTest, InterruptEndsALongMeasurementAndLeavesAnEarlierReport) {
  const std::string results = dir_.path() + "/results.json";
  ASSERT_TRUE(os::WriteFile(results, "earlier").ok());
  const os::CommandResult result =
      ns_->Run({"timeout", "--preserve-status", "--signal=INT", "--kill-after=40", "2",
                "tools/cli/flowtier", "bench", "--subjects=bare-xdp", "--seconds=60", "--report",
                dir_.path()},
               {.timeout = absl::Minutes(1)})
          .value();
  EXPECT_THAT(result.err, HasSubstr("interrupted"));
  EXPECT_EQ(os::ReadFile(results).value(), "earlier");
}

TEST(ResultsTest, RatiosAreTakenWithinEachRoundToTheFirstSubjectThatRan) {
  const auto entry = [](const std::string& name, const std::vector<double>& values) {
    Entry made = {name, name};
    for (const double value : values)
      made.samples.push_back({.figures = {{"rate", "Mpps", value}}});
    return made;
  };
  const Outcome outcome = {{},
                           {{.name = "gone", .skipped = "it \"left\""},
                            entry("base", {1, 10, 100}),
                            entry("mine", {3, 5, 200}),
                            entry("ovs-afxdp", {1, 1, 100})}};
  const auto table = TableOf(outcome);
  EXPECT_EQ(table[2][2], "5.00 (3.00-200.00) Mpps");
  EXPECT_EQ(table[2][3], "2.00 (0.50-3.00) x base");
  EXPECT_EQ(table[2][4], "3.00 (2.00-5.00) x ovs-afxdp");
  Outcome unequal = outcome;
  unequal.entries[3].width.cores = 2;
  EXPECT_EQ(TableOf(unequal)[2][4], "");
  EXPECT_THAT(table[4], ElementsAre("gone", "skipped: it \"left\""));
  EXPECT_THAT(FormatCsv({.outcomes = {outcome}}), HasSubstr(R"(,"it ""left""",)"));
}

}  // namespace
}  // namespace flowtier::bench
