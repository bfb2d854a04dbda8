// Who may do what, and how much.

#include <sys/stat.h>

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/lab/temp_dir.h"
#include "tests/system/harness/calls.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;

class AccessTest : public SwitchTest {
 protected:
  std::string Path(const std::string& name) const { return dir_.path() + "/" + name; }

  // Writes NAME.pem and NAME.key. With no `signer`, it is an authority.
  void MakeCertificate(const std::string& name, const std::string& signer = "") const {
    os::Argv argv = {"openssl",
                     "req",
                     "-x509",
                     "-newkey",
                     "ec",
                     "-pkeyopt",
                     "ec_paramgen_curve:P-256",
                     "-nodes",
                     "-subj",
                     "/CN=" + name,
                     "-keyout",
                     Path(name + ".key"),
                     "-out",
                     Path(name + ".pem")};
    if (name == "daemon") argv.insert(argv.end(), {"-addext", "subjectAltName=IP:127.0.0.1"});
    if (!signer.empty())
      argv.insert(argv.end(), {"-CA", Path(signer + ".pem"), "-CAkey", Path(signer + ".key")});
    ASSERT_EQ(Must(os::RunCommand(argv)).exit_status, 0);
  }

  const lab::TempDir dir_ = Must(lab::TempDir::Create());
};

TEST_F(AccessTest, SocketIsClosedToOthersAndTheReadOnlyOneOnlyLooks) {
  Start(kDefaults, {"--listen-read-only=unix:" + Path("look.sock"), "--reader-group=daemon"});
  SpoilDaemon();
  const auto mode = [](const std::string& path) {
    struct stat file = {};
    stat(path.c_str(), &file);
    return file.st_mode & 0077;
  };
  EXPECT_EQ(mode(testbed().daemon().socket_path()), 0);
  EXPECT_EQ(mode(Path("look.sock")), 0060);

  SetRules("arp actions=drop");
  const std::string address = "unix:" + Path("look.sock");
  const Client reader = Must(Client::Connect(address));
  EXPECT_EQ(Must(reader.ListRules()).rules_size(), 1);
  EXPECT_EQ(Must(reader.GetStatus()).boot_id(), Must(api().GetStatus()).boot_id());
  EXPECT_EQ(ErrorReason(reader.Write(ReplaceRules("")).status()), "READ_ONLY");
  EXPECT_EQ(ErrorReason(WriteInParts(reader, {ReplaceRules("")}, [] { return true; }).status()),
            "READ_ONLY");
  EXPECT_EQ(ErrorReason(reader.Teardown().status()), "READ_ONLY");
  EXPECT_EQ(ErrorReason(reader.SendPacket({})), "READ_ONLY");
  EXPECT_EQ(ErrorReason(ReceivePackets(address, {})().status()), "READ_ONLY");
  EXPECT_EQ(ErrorReason(reader.Capture({}, [](const auto&) { return absl::CancelledError(); })),
            "READ_ONLY");
  EXPECT_EQ(Must(api().GetStatus()).rules(), 1);
}

TEST_F(AccessTest, TcpTakesMutualTlsAndOnlyTheNamedClientsWrite) {
  MakeCertificate("ca");
  MakeCertificate("other-ca");
  for (const char* name : {"daemon", "agent", "viewer"}) MakeCertificate(name, "ca");
  MakeCertificate("stranger", "other-ca");
  const lab::Namespace ns = Must(lab::Namespace::Create());
  const os::Argv daemon = {Must(lab::FindDaemon()), "--state-dir", Path("state"), "--listen",
                           "127.0.0.1:7443"};
  EXPECT_THAT(Must(ns.Run(daemon)).err, HasSubstr("--tls-cert"));

  os::Argv secured = daemon;
  secured.insert(secured.end(), {"--tls-ca", Path("ca.pem"), "--tls-cert", Path("daemon.pem"),
                                 "--tls-key", Path("daemon.key"), "--tls-writers", "agent"});
  const os::Process running = Must(ns.Start(secured));
  // In the daemon's namespace, whose loopback address that is.
  const auto run = [&](const std::string& client, os::Argv argv) {
    argv.insert(argv.begin(), {"tools/cli/flowtier", "--server", "127.0.0.1:7443"});
    if (!client.empty()) {
      argv.insert(argv.end(), {"--tls-ca", Path("ca.pem"), "--tls-cert", Path(client + ".pem"),
                               "--tls-key", Path(client + ".key")});
    }
    return Must(ns.Run(argv));
  };
  Eventually("it answers", [&] { return run("viewer", {"status"}).exit_status == 0; });
  const os::Argv add = {"rule", "add", "arp actions=drop"};
  EXPECT_THAT(run("", add).err, HasSubstr("whether it needs TLS"));
  EXPECT_EQ(run("stranger", {"status"}).exit_status, 1);
  EXPECT_THAT(run("viewer", add).err, HasSubstr("may only read"));
  EXPECT_THAT(run("agent", add).out, HasSubstr("1 added"));
}

TEST_F(AccessTest, StalledStreamsAreLimitedAndHoldUpNeitherWritesNorTheOtherAddress) {
  Start(kDefaults, {"--listen-read-only=unix:" + Path("look.sock")});
  SpoilDaemon();
  const std::string address = "unix:" + Path("look.sock");
  std::vector<Replies<v1::WatchResponse>> stalled;
  for (uint64_t i = Must(api().GetCapabilities()).limits().at("streams"); i > 0; --i) {
    stalled.push_back(Watch(address, {}));
  }
  const Client reader = Must(Client::Connect(address));
  EXPECT_EQ(ErrorReason(reader.ListRules().status()), "LIMIT");
  Must(reader.GetStatus());
  SetRules("arp actions=drop");
  EXPECT_EQ(Must(api().ListRules()).rules_size(), 1);
  stalled.clear();
  Eventually("there is room again", [&] { return reader.ListRules().ok(); });
}

TEST_F(AccessTest, ClientThatHasStalledGivesUpItsStreamsToThoseWhoNeedThem) {
  Start(kDefaults);
  SpoilDaemon();
  std::vector<std::shared_ptr<void>> stalled;
  for (uint64_t i = Must(api().GetCapabilities()).limits().at("streams") + 8; i > 0; --i) {
    stalled.push_back(StalledWrite(address()));
  }
  std::vector<Replies<v1::WatchResponse>> served;
  Eventually("others are served", [&] {
    if (auto watch = Watch(address(), {}); watch().ok()) served.push_back(watch);
    return served.size() == 16;
  });
}

TEST_F(AccessTest, RepliesThatNobodyReadsDoNotUseUpTheThreads) {
  Start(kDefaults);
  SpoilDaemon();
  const std::string tasks = absl::StrCat("/proc/", testbed().daemon().pid(), "/task");
  for (const char* method : {"/flowtier.v1.Switch/GetCapabilities",
                             "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"}) {
    const std::shared_ptr<void> stalled = StalledCalls(address(), method, 1500);
    // The number also passes through that range while the calls are still arriving.
    const auto count = [&] {
      return std::ranges::distance(std::filesystem::directory_iterator(tasks));
    };
    Eventually("some hundreds of threads wait, and no more", [&] {
      const auto threads = count();
      absl::SleepFor(absl::Milliseconds(300));
      return threads > 200 && threads < 400 && count() == threads;
    });
    SetRules("arp actions=drop");
  }
}

TEST_F(AccessTest, WritesWhoseRepliesNobodyReadsKeepNoOtherOut) {
  Start(kDefaults);
  SpoilDaemon();
  const std::shared_ptr<void> stalled = StalledCalls(address(), "/flowtier.v1.Switch/Write", 3000);
  const v1::WriteRequest small = Batch({Upsert(RuleOf("arp actions=drop"))});
  Eventually("they have all been served", [&] { return api().Write(small).ok(); });
  SetRules("ip actions=drop");
  Must(testbed().daemon().Stop(SIGTERM));
}

TEST_F(AccessTest, RequestThatIsTooLargeIsRefusedAndChangesNothing) {
  Start(kDefaults);
  const auto limits = Must(api().GetCapabilities()).limits();
  v1::SendPacketRequest request;
  request.mutable_frame()->resize(limits.at("request_bytes"));
  const absl::Status refusal = api().SendPacket(request);
  EXPECT_TRUE(absl::IsResourceExhausted(refusal)) << refusal;
  EXPECT_THAT(std::string(refusal.message()), HasSubstr(absl::StrCat(limits.at("request_bytes"))));
  EXPECT_EQ(Packets().Total(), 0);
}

}  // namespace
}  // namespace flowtier
