// A client that knows nothing of flowtier can find the API and use it.

#include <csignal>
#include <string>

#include "absl/strings/match.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class StockClientTest : public StartedTest<kDefaults> {
 protected:
  std::string Grpcurl(os::Argv options, const std::string& verb) const {
    options.insert(options.begin(), {"grpcurl", "-plaintext"});
    options.insert(options.end(), {"unix://" + testbed().daemon().socket_path(), verb});
    return Must(switch_ns().Output(options));
  }
};

TEST_F(StockClientTest, ReflectionIsEnoughToWriteARule) {
  EXPECT_THAT(Grpcurl({}, "list"), HasSubstr("flowtier.v1.Switch"));
  AddHosts(2);
  const std::string reply = Grpcurl({"-d", R"({"updates": [{"insert": {"rule": {
      "match": {"fields": [{"field": {"field": "FIELD_IN_PORT"}, "value": {"number": 1}}]},
      "actions": [{"output": {"port": {"number": 2}}}]}}}]})"},
                                    "flowtier.v1.Switch/Write");
  EXPECT_THAT(reply, HasSubstr(R"("added": "1")"));
  const Frame frame = BuildFrame({});
  ExpectCarried("tc-bpf", {1, frame}, {{2, frame}});
}

TEST_F(StockClientTest, HealthServiceAnswers) {
  const auto check = [&](const std::string& service) {
    return switch_ns().Output({"grpcurl", "-plaintext", "-d", R"({"service": ")" + service + "\"}",
                               "unix://" + testbed().daemon().socket_path(),
                               "grpc.health.v1.Health/Check"});
  };
  EXPECT_THAT(Must(check("")), HasSubstr(R"("status": "SERVING")"));
  EXPECT_THAT(Must(check("flowtier.v1.Switch")), HasSubstr(R"("status": "SERVING")"));
  EXPECT_THAT(check("other").status().ToString(), HasSubstr("NotFound"));
}

TEST_F(StockClientTest, HealthWatchersHearThatTheDaemonStops) {
  SpoilDaemon();
  const os::Process watcher =
      Must(switch_ns().Start({"grpcurl", "-plaintext", "unix://" + testbed().daemon().socket_path(),
                              "grpc.health.v1.Health/Watch"}));
  Eventually("it has the first answer",
             [&] { return absl::StrContains(watcher.Stdout(), "SERVING"); });
  Must(testbed().daemon().Stop(SIGTERM));
  Eventually("it has the last", [&] { return absl::StrContains(watcher.Stdout(), "NOT_SERVING"); });
  EXPECT_THAT(testbed().daemon().Log(), Not(HasSubstr(".cc:"))) << "gRPC has complained";
}

}  // namespace
}  // namespace flowtier
