// The commands for bridges, ports, rules and state.

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "tools/cli/cli_fixture.h"

namespace flowtier {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

TEST_F(CliTest, StatusShowsEveryTier) {
  EXPECT_THAT(Ok("status"), AllOf(HasSubstr("\nhw "), ContainsRegex("\nuser +0 +0 +- +available")));
  EXPECT_THAT(Ok("--json status"),
              AllOf(HasSubstr("\"boot_id\""), HasSubstr("\"packets\": \"0\"")));
  EXPECT_EQ(RunCli({"--version"}).out,
            "flowtier " + Json<v1::GetStatusResponse>("status").version() + "\n");
}

TEST_F(CliTest, AProxyInTheEnvironmentIsIgnored) {
  const os::CommandResult result = RunCli({"status", "--server", daemon_->socket_path()},
                                          {.env = {"http_proxy=nonsense", "grpc_proxy=nonsense"}});
  EXPECT_EQ(result.exit_status, 0);
  EXPECT_EQ(result.err, "");
}

TEST_F(CliTest, BridgesKeepTheirPortsAndRulesApart) {
  Ok("bridge add br1 --label zone=a");
  Ok("bridge add br1 --may-exist");
  Ok("--bridge br1 port add p1");
  Ok("rule add in_port=p1 actions=flood --bridge br1");
  EXPECT_THAT(Ok("bridge list"), ContainsRegex("\nbr1 +1 +1 +cli +zone=a\n"));
  EXPECT_EQ(Ok("rule list"), "");
  Ok("rule load --replace -");
  EXPECT_THAT(Ok("rule list --bridge br1"), HasSubstr("in_port=1 actions=FLOOD"));

  EXPECT_THAT(Refused("bridge add br1"), HasSubstr("br1"));
  EXPECT_THAT(Refused("bridge del default"), HasSubstr("default"));
  EXPECT_THAT(Refused("rule list --bridge br2"), HasSubstr("br2"));
  EXPECT_THAT(Refused("rule add actions=p1"), HasSubstr("'p1'"));
  EXPECT_THAT(Refused("port add p1 --may-exist"), HasSubstr("is in bridge 'br1'"));
  Ok("bridge del br1");
  EXPECT_EQ(Json<v1::ListPortsResponse>("port list").ports_size(), 0);
}

TEST_F(CliTest, APortKeepsTheSettingsThatAreNotGiven) {
  EXPECT_EQ(Ok("port add --label a=1 --label b=x=y p1 --number 7 --fail host"),
            "p1 is port 7, on the tc hook\n");
  Ok("port add p1 --may-exist");
  Ok("port set p1 --label c=3 --remove-label a");
  EXPECT_THAT(Ok("port list"), ContainsRegex("\ndefault +7 +p1 +device +up +tc .* cli\n"));
  EXPECT_THAT(Ok("port show p1"),
              AllOf(HasSubstr("fail:     host\n"), EndsWith("label:    b=x=y\nlabel:    c=3\n")));
  EXPECT_THAT(Ok("port add p2 --number local"), HasSubstr("port LOCAL"));
  Ok("port del p1");
  EXPECT_THAT(Ok("port list"), AllOf(Not(HasSubstr("p1")), HasSubstr("p2")));
}

TEST_F(CliTest, AContainersRowIsShortAndHasItsName) {
  const std::string owner = "cni:pods:" + std::string(64, 'f') + ":eth0";
  Ok("port add p1 --owner " + owner + " --label cni.pod=kube-system/coredns-5d78c9869d-x2v9k");
  Ok("port add p2 --owner " + owner + " --label cni.ipam0=" + std::string(300, 'x'));
  EXPECT_THAT(Ok("port list"), AllOf(HasSubstr(" kube-system/coredns-5d...x2v9k\n"),
                                     Not(ContainsRegex("[^\n]{101}"))));
  EXPECT_THAT(Ok("port show p2"), HasSubstr(owner));
  EXPECT_EQ(Json<v1::PortState>("port show p2").owner(), owner);
  EXPECT_THAT(Refused("port show p3"), HasSubstr("no port named 'p3'"));
}

TEST_F(CliTest, AnInternalPortHasItsMacAndMtuEachTimeThatItIsMade) {
  Ok("port add inner --type internal --mac 02:00:00:00:00:AB --mtu 9000");
  EXPECT_THAT(Ok("port show inner"), HasSubstr("mac:      02:00:00:00:00:ab\n"));
  EXPECT_THAT(Refused("port set inner --mac 02:00"), HasSubstr("'02:00' is not a MAC address"));
  EXPECT_THAT(Refused("port add p1 --mac 02:00:00:00:00:01"), HasSubstr("--mac is not for"));
  const auto as_given = AllOf(HasSubstr("mtu 9000"), HasSubstr("02:00:00:00:00:ab"));
  EXPECT_THAT(switch_->Output({"ip", "link", "show", "inner"}).value(), as_given);
  const auto mac_of_plain = [](const lab::Namespace& ns) {
    return ns.Output({"sh", "-c", "ip link show plain | grep -oP 'ether \\K\\S+'"}).value();
  };
  Ok("port add plain --type internal");
  const std::string chosen = mac_of_plain(*switch_);
  const lab::Daemon other = lab::Daemon::Start(*hosts_).value();
  Ok("port add plain --type internal --server " + other.address());
  EXPECT_NE(mac_of_plain(*hosts_), chosen);

  ASSERT_TRUE(daemon_->Stop().ok());
  ASSERT_EQ(switch_->Ip({"link delete inner", "link delete plain"}), absl::OkStatus());
  ASSERT_EQ(daemon_->Restart(), absl::OkStatus());
  EXPECT_EQ(mac_of_plain(*switch_), chosen);
  EXPECT_THAT(switch_->Output({"ip", "link", "show", "inner"}).value(), as_given);
}

TEST_F(CliTest, AnEmptyRuleListNamesTheBridgesThatHaveRules) {
  EXPECT_EQ(Run(Words("rule list")).err, "");
  Ok("bridge add pods");
  Ok("--bridge pods rule add actions=normal");
  const os::CommandResult result = Run(Words("rule list"));
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err, HasSubstr("--bridge for the rules of pods (1)"));
  EXPECT_EQ(Run(Words("--bridge default rule list")).err, "");
}

TEST_F(CliTest, AWarningDoesNotFailTheCommand) {
  const os::CommandResult result = Run(Words("port add p1 --hook xdp"));
  EXPECT_EQ(result.exit_status, 0);
  EXPECT_THAT(result.out, HasSubstr("xdp hook"));
  EXPECT_THAT(result.err, StartsWith("flowtier: warning: p1: "));
}

TEST_F(CliTest, ABadPortChangesNothing) {
  Ok("port add p1");
  EXPECT_THAT(Refused("port add p1"), HasSubstr("p1"));
  EXPECT_THAT(Refused("port add p3"), HasSubstr("p3"));
  EXPECT_THAT(Refused("port add p2 --number 1"), HasSubstr("p1"));
  EXPECT_THAT(Refused("port add p2 --number 0"), HasSubstr("1 to 65279"));
  EXPECT_THAT(Refused("port add p2 --label a"), HasSubstr("KEY=VALUE"));
  EXPECT_THAT(Refused("port set p2 --fail host"), HasSubstr("no port named 'p2'"));
  EXPECT_THAT(Refused("port del p2"), HasSubstr("no port named 'p2'"));

  ASSERT_EQ(switch_->Ip({"address add 192.0.2.1/24 dev p2"}), absl::OkStatus());
  EXPECT_THAT(Refused("port add p2"), HasSubstr("force"));
  Ok("port add p2 --force");
}

TEST_F(CliTest, NamesCannotDriveTheTerminal) {
  Ok("port add p1 --label note=\x1b[2J\xc2\x9b\xc3\xa9");
  EXPECT_THAT(Ok("port show p1"), EndsWith("note=\\x1b[2J\\xc2\\x9b\xc3\xa9\n"));
}

TEST_F(CliTest, RulesAreAddedSelectedAndDeleted) {
  Ok("rule add priority=1,tcp actions=1");
  EXPECT_THAT(Ok("rule add priority=1,tcp actions=2"), StartsWith("0 added, 1 changed"));
  Ok("rule load -", "priority=2,tcp,tp_dst=80 actions=3\ncookie=7,arp actions=4\nudp actions=5");
  EXPECT_EQ(Ok("rule list tcp"),
            "table=0, n_packets=0, n_bytes=0, priority=2,tcp,tp_dst=80 actions=output:3\n"
            "table=0, n_packets=0, n_bytes=0, priority=1,tcp actions=output:2\n");
  EXPECT_THAT(Ok("rule del --strict tcp"), StartsWith("0 removed"));
  EXPECT_EQ(Ok("rule del --strict priority=1,tcp"), "1 removed\n");
  EXPECT_EQ(Json<v1::WriteResponse>("rule del cookie=7/-1").removed(), 1);
  EXPECT_EQ(Ok("rule del --all"), "2 removed\n");
}

TEST_F(CliTest, BadRulesChangeNothing) {
  Ok("rule add arp actions=flood");
  EXPECT_THAT(Refused("rule add tp_dst=80 actions=drop"), HasSubstr("tp_dst needs"));
  EXPECT_THAT(Refused("rule del"), HasSubstr("--all"));
  EXPECT_THAT(Refused("rule del ,"), HasSubstr("--all"));
  EXPECT_THAT(Refused("rule del apr"), HasSubstr("did you mean 'arp'"));
  EXPECT_THAT(Refused("rule load --replace -", "ip actions=1\n\nip actions=exit\n"),
              HasSubstr("<stdin>:3: the Open vSwitch action 'exit'"));
  EXPECT_THAT(Refused("rule load --replace missing.txt"), HasSubstr("missing.txt: No such file"));
  EXPECT_THAT(Refused("rule load --replace ."), HasSubstr("Is a directory"));
  EXPECT_THAT(Refused("rule load --replace /dev/zero"), HasSubstr("not text"));
}

TEST_F(CliTest, AListLoadsBackWithoutLosingCounters) {
  Ok("port add p1");
  Ok("port add p2");
  const std::string file = daemon_->state_dir() + "/../rules.txt";
  ASSERT_EQ(
      os::WriteFile(file,
                    "in_port=p1,dl_type=0x88b5 actions=output:p2\n"
                    "table=3,cookie=9,pin=user,tcp6,tcp_flags=+syn actions=mod_tp_dst:1,host\n"),
      absl::OkStatus());
  Ok("rule load " + file);
  Forward();
  const std::string listed = Ok("rule list");
  EXPECT_THAT(listed, HasSubstr("n_packets=1, n_bytes=60"));
  EXPECT_EQ(Ok("rule load --replace -", listed), "0 added, 0 changed, 0 removed, 2 unchanged\n");
  EXPECT_EQ(Ok("rule list"), listed);

  EXPECT_THAT(Ok("rule load --replace --dry-run -", "ip actions=drop"),
              StartsWith("1 added, 0 changed, 2 removed"));
  EXPECT_EQ(Ok("rule list"), listed);
  EXPECT_THAT(Ok("rule load --replace -", ""), HasSubstr("2 removed"));
  EXPECT_EQ(Ok("rule list"), "");
}

TEST_F(CliTest, FlowsShowTheirTierAndWhyNoFasterOne) {
  Ok("port add p1");
  Ok("port add p2");
  Ok("rule add in_port=p1,dl_type=0x88b5 actions=mod_dl_src:2:0:0:0:0:9,p2");
  Forward();
  ASSERT_TRUE(os::WaitFor([&] { return !Ok("flow list --tier tc-bpf").empty(); }));
  EXPECT_THAT(Ok("flow list"),
              AllOf(StartsWith("tier=tc-bpf, bridge=default, port=p1, n_packets=1, n_bytes=60"),
                    HasSubstr("dl_type=0x88b5"), HasSubstr("02:00:00:00:00:09->dl_src,output:2\n"),
                    HasSubstr("\n    not in xdp: ")));
  EXPECT_EQ(Json<v1::ListFlowsResponse>("flow list --tier user").flows_size(), 0);
}

TEST_F(CliTest, OwnersSeeEachOthersRulesButDoNotTouchThem) {
  Ok("--owner agent rule add ip actions=1");
  Ok("rule add arp actions=2");
  EXPECT_EQ(Json<v1::ListRulesResponse>("rule list").rules_size(), 2);
  EXPECT_THAT(Ok("rule list --owner cli"), AllOf(HasSubstr("arp"), Not(HasSubstr(",ip"))));
  EXPECT_THAT(Refused("rule load -", "# Mine.\nudp actions=3\nip actions=3\n"),
              AllOf(HasSubstr("<stdin>:3: "), HasSubstr("agent")));
  EXPECT_EQ(Ok("rule del ip"), "0 removed: owner 'cli' has no such rule\n");
  EXPECT_THAT(Ok("rule load --replace -"), HasSubstr("1 removed"));
  Ok("rule add --force ip actions=3");
  EXPECT_EQ(Ok("rule list --owner agent"), "");
}

TEST_F(CliTest, AFileTooLargeForOneMessageIsStillOneWrite) {
  constexpr int kRules = 25000;
  std::string rules;
  for (int i = 0; i < kRules; ++i) {
    absl::StrAppend(&rules, "tcp6,ipv6_src=fd00::/16,ipv6_dst=fd01::/16,tp_dst=", i,
                    " actions=1\n");
  }
  Ok("--owner agent rule add arp actions=1");
  EXPECT_THAT(Refused("rule load -", rules + "arp actions=2"),
              HasSubstr(absl::StrCat("<stdin>:", kRules + 1, ": ")));
  EXPECT_THAT(Ok("rule load -", rules), StartsWith(absl::StrCat(kRules, " added")));
  EXPECT_EQ(std::ranges::count(Ok("rule list tcp6"), '\n'), kRules);
}

TEST_F(CliTest, AListOfAnyLengthIsOneJsonObject) {
  std::string rules;
  int count = 0;
  for (const int wanted : {0, 1, 128, 129, 300}) {
    while (count < wanted) absl::StrAppend(&rules, "priority=", ++count, " actions=drop\n");
    Ok("rule load -", rules);
    const auto reply = Json<v1::ListRulesResponse>("rule list");
    ASSERT_EQ(reply.rules_size(), wanted);
    for (int i = 0; i < wanted; ++i) EXPECT_EQ(reply.rules(i).rule().priority(), wanted - i);
  }
}

TEST_F(CliTest, TeardownRemovesEveryOwnersEntities) {
  Ok("port add p1 --owner agent");
  Ok("rule add actions=drop");
  EXPECT_THAT(Refused("teardown --owner agent"), HasSubstr("removes everything"));
  EXPECT_THAT(Ok("teardown"), EndsWith(": 2\n"));
  EXPECT_THAT(Ok("status"), HasSubstr("ports: 0, rules: 0"));
}

TEST_F(CliTest, ExplainsAMatchOrAFrame) {
  Ok("port add p1");
  Ok("port add p2");
  Ok("rule load -", "in_port=p1 actions=goto_table:1\ntable=1,tcp,tp_dst=80 actions=output:p2");
  EXPECT_THAT(
      Ok("explain in_port=p1,tcp,nw_dst=10.0.0.2,tp_dst=80"),
      AllOf(ContainsRegex("^table 0: .*goto_table:1\ntable 1: .*tp_dst=80 actions=output:2\n"),
            HasSubstr("actions:   output:2\n"), HasSubstr("tc-bpf (placed ahead of traffic"),
            HasSubstr("  xdp: port p1 has the tc hook\n")));
  EXPECT_THAT(Ok("explain in_port=p1 020000000002:020000000001:88b5"),
              AllOf(HasSubstr("table 1:   no rule matches"), HasSubstr("counted as no_match"),
                    HasSubstr("no flow yet")));
  EXPECT_EQ(Json<v1::ExplainResponse>("explain in_port=1,arp").tables_size(), 2);

  EXPECT_THAT(Refused("explain tcp"), HasSubstr("in_port"));
  EXPECT_THAT(Refused("explain in_port=p9"), HasSubstr("p9"));
  EXPECT_THAT(Refused("explain in_port=1,table=1"), HasSubstr("only fields"));
  EXPECT_THAT(Refused("explain in_port=1 02zz"), HasSubstr("'z'"));
  EXPECT_THAT(Refused("explain in_port=1 020"), HasSubstr("3 hex digits"));
  EXPECT_THAT(Refused("explain in_port=1,tcp 0200"), HasSubstr("only in_port"));
}

TEST_F(CliTest, ExplainSaysWhenAMacThatWasLeftOutMatters) {
  Ok("port add p1");
  Ok("rule add in_port=p1,dl_src=02:00:00:00:00:01,actions=in_port");
  EXPECT_THAT(Ok("explain in_port=p1,tcp"),
              EndsWith("\nnote:      dl_src matters here, and was taken as zero\n"));
  EXPECT_THAT(Ok("explain in_port=p1,dl_src=02:00:00:00:00:02"), Not(HasSubstr("note:")));
}

TEST_F(CliTest, TopShowsTiersDropsAndTheHeaviestFlows) {
  Ok("port add p1");
  Ok("port add p2");
  Ok("rule add in_port=p1,actions=output:p2");
  ASSERT_EQ(lab::FrameSocket::Open(*hosts_, "h2")->Send(Frame(60, 2)), absl::OkStatus());
  auto top = os::Process::Start({kCli, "--server", daemon_->address(), "top", "--interval=0.2"});
  ASSERT_TRUE(top.ok());
  const auto shown =
      AllOf(ContainsRegex("\ntc-bpf +[1-9][0-9,.]* +100.0% +2 +0.0% "),
            ContainsRegex("\nno_match +0 +1\n"),
            ContainsRegex("\n[1-9][0-9,.]* +tc-bpf +p1 +in_port=1 actions=output:2\n"));
  EXPECT_TRUE(os::WaitFor([&] {
    Forward();
    return testing::Value(top->Stdout(), shown);
  })) << top->Stdout();
  EXPECT_THAT(Ok("top --count 1 --interval 0.1 --json"),
              ContainsRegex("^\\{.*\n\\{\"flows\".*\n$"));
}

TEST_F(CliTest, WatchPrintsEachChangeAndEndsWithTheDaemon) {
  Ok("port add p1");
  auto watch = os::Process::Start({kCli, "--server", daemon_->address(), "watch"});
  ASSERT_TRUE(watch.ok());
  ASSERT_TRUE(os::WaitFor([&] { return !watch->Stderr().empty(); }));
  Ok("port add p2");
  Ok("rule add hard_timeout=1,in_port=p1,actions=output:p2");
  const auto shown = AllOf(HasSubstr("default: port set: p2, number 2"), HasSubstr("rule set: "),
                           HasSubstr("flow moved to tc-bpf: in_port=1 actions=output:2"),
                           HasSubstr("rule expired (hard): "),
                           HasSubstr("flow deleted from tc-bpf"), Not(HasSubstr("port set: p1")));
  EXPECT_TRUE(os::WaitFor([&] { return testing::Value(watch->Stdout(), shown); }))
      << watch->Stdout();
  ASSERT_TRUE(daemon_->Stop().ok());
  EXPECT_EQ(watch->Wait().value_or(-1), 1);
  EXPECT_THAT(watch->Stderr(), HasSubstr("lost the connection"));
}

TEST_F(CliTest, ExportedStateComesBackWholeWithItsOwners) {
  Ok("--owner a bridge add br --label k=v");
  Ok("--owner b port add p1 --fail host");
  Ok("port add p2");
  Ok("--owner a\"b rule load -", "in_port=p1 actions=output:p2\narp,cookie=5 actions=flood");
  Ok("--owner c --bridge br rule add hard_timeout=600,actions=drop");
  const std::string exported = Ok("state export");
  Forward();
  // The two ports' numbers were the daemon's choice, and are now written down.
  EXPECT_THAT(Ok("state import -", exported), StartsWith("0 added, 2 changed, 0 removed"));
  EXPECT_THAT(Ok("state import -", exported), StartsWith("0 added, 0 changed, 0 removed"));
  EXPECT_THAT(Ok("rule list in_port=p1"), HasSubstr("n_packets=1"));

  Ok("teardown");
  Ok("--owner z port add p2 --number 1");
  Ok("--owner z rule add tcp,actions=drop");
  EXPECT_THAT(Refused("state import -", exported.substr(0, exported.size() - 4)),
              HasSubstr("cut short"));
  EXPECT_THAT(Refused("state import -", "arp actions=drop"),
              HasSubstr(":1: expected `flowtier-state 1`"));
  EXPECT_THAT(Refused("state import -", absl::StrReplaceAll(exported, {{"\"p1\"", "\"p9\""}})),
              HasSubstr("standard input:4: port p9"));
  Ok("state import -", absl::StrReplaceAll(exported, {{"\n", "\r\n"}}));
  EXPECT_EQ(Ok("state export"), exported);
  EXPECT_EQ(Json<v1::ListRulesResponse>("--owner a\"b rule list").rules_size(), 2);
  Forward();
}

TEST_F(CliTest, ImportingPortsWithoutNumbersAgainChangesNothing) {
  const std::string file =
      "flowtier-state 1\r"
      "# It has the line ends of an old Mac.\r"
      R"(put {"upsert": {"port": {"name": "p1"}}})"
      "\r"
      R"(put {"upsert": {"port": {"name": "p2"}}})"
      "\r"
      R"(rules {"upsert": {"rule": {}}})"
      "\r"
      "in_port=1 actions=output:2\r"
      "end\r";
  Ok("rule add in_port=2,actions=output:1");
  EXPECT_THAT(Ok("state import -", file), StartsWith("3 added, 0 changed, 1 removed"));
  EXPECT_THAT(Ok("state import -", file), StartsWith("0 added, 0 changed, 0 removed"));
  Forward();
}

TEST_F(CliTest, AStateFilesRulesNameItsPorts) {
  const auto file = [](const std::string& to) {
    return absl::StrCat("flowtier-state 1\n", R"(put {"upsert": {"port": {"name": "p1"}}})", "\n",
                        R"(rules {"upsert": {"rule": {}}})", "\nin_port=p1 actions=output:", to,
                        "\n", R"(put {"upsert": {"port": {"name": "p2", "number": 9}}})",
                        "\nend\n");
  };
  EXPECT_THAT(Refused("state import -", file("p3")), AllOf(HasSubstr(":4: "), HasSubstr("p3")));
  Ok("state import -", file("p2"));
  EXPECT_THAT(Ok("rule list"), EndsWith("in_port=1 actions=output:9\n"));
  Forward();
}

TEST_F(CliTest, ALineThatIsTooLongIsRefused) {
  EXPECT_THAT(Refused("rule load -", std::string(2 << 20, 'a')),
              HasSubstr(":1: the line is longer"));
}

TEST_F(CliTest, ServicesAreListedExportedAndImported) {
  Ok("bridge add b --mac-ageing 60");
  Ok("port add p1 --tag 5");
  Ok("port add p2 --trunks 5,7-9");
  Ok("port add to-b --type patch --peer from-a");
  Ok("--bridge b port add from-a --type patch --peer to-b");
  Ok("--bridge b port add b --type internal --number local");
  Ok("group add group_id=1,type=all,bucket=output:p2");
  Ok("meter load -", "meter=1 pktps bands=\ntype=drop rate=100\n");
  Ok("zone add zone=5,limit=9");
  Ok("rule add in_port=p1 actions=meter:1,normal,learn(dl_dst=dl_src)");
  Ok("rule add in_port=p2 actions=group:1");
  EXPECT_THAT(Ok("port list"), AllOf(HasSubstr(" patch "), HasSubstr(" internal ")));
  EXPECT_THAT(Ok("port show p2"), HasSubstr("trunks=5,7-9"));
  EXPECT_THAT(Ok("port show to-b"), HasSubstr("peer:     from-a"));
  EXPECT_THAT(Refused("rule add actions=group:2"), HasSubstr("has no group 2"));
  EXPECT_THAT(Refused("group del 1"), HasSubstr("still used by 1 rule"));
  EXPECT_THAT(Refused("port add p3 --peer p4"),
              HasSubstr("--peer is not for a port of type device"));
  EXPECT_THAT(Refused("port set p1 --trunks 4096"), HasSubstr("not a VLAN"));
  EXPECT_THAT(Refused("conn flush tcp,nw_ttl=1"), HasSubstr("a connection has no nw_ttl"));
  EXPECT_THAT(Run({"conn", "flush", "--zone", ""}).err, HasSubstr("it is empty"));
  EXPECT_THAT(Run({"conn", "flush", ""}).err, HasSubstr("it is empty"));
  EXPECT_THAT(Ok("explain in_port=p1"), HasSubstr("normal: VLAN 5, flooded"));
  EXPECT_EQ(Ok("group list"), "group_id=1,type=all,bucket=actions=output:2  # n_packets=0\n");
  EXPECT_EQ(Ok("zone load -", Ok("zone list")), "0 added, 0 changed, 0 removed, 1 unchanged\n");

  const std::string saved = Ok("state export");
  Ok("teardown");
  EXPECT_EQ(Ok("meter list"), "");
  Ok("state import -", saved);
  ASSERT_TRUE(daemon_->Stop().ok() && daemon_->Restart().ok());
  EXPECT_EQ(Ok("state export"), saved);
}

TEST_F(CliTest, TunnelPortsKeepTheSettingsThatAreNotGiven) {
  EXPECT_EQ(Ok("port add t --type vxlan --remote 192.0.2.2"),
            "t is port 1, a tunnel, vxlan:remote=192.0.2.2,key=0\n");
  EXPECT_THAT(Ok("port set t --key 0x10 --local 192.0.2.1 --dst-port 8472"),
              HasSubstr("vxlan:remote=192.0.2.2,key=16,local=192.0.2.1,dst_port=8472"));
  Ok("port set t --key flow --remote flow --local any");
  const std::string saved = Ok("state export");
  EXPECT_THAT(Refused("port add u --type vxlan"), HasSubstr("needs --remote"));
  EXPECT_THAT(Refused("port add p1 --key 5"), HasSubstr("--key is not for a port of type device"));
  EXPECT_THAT(Refused("port set t --hook xdp"), HasSubstr("not for a port of type vxlan"));
  EXPECT_THAT(Refused("port set t --key red"), HasSubstr("'red' is not a 32-bit number"));
  EXPECT_THAT(Refused("port set t --dst-port 65536"), HasSubstr("65536"));
  EXPECT_EQ(Ok("state export"), saved);

  Ok("teardown");
  Ok("state import -", saved);
  EXPECT_THAT(Ok("port show t"), HasSubstr("vxlan:remote=flow,key=flow,dst_port=8472"));
}

}  // namespace
}  // namespace flowtier
