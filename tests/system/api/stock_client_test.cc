// A client that knows nothing of flowtier can find the API and use it.

#include <string>

#include "tests/lab/temp_dir.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;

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
  // Debian's gRPC serves it without describing it.
  const lab::TempDir dir = Must(lab::TempDir::Create());
  Must(os::WriteFile(dir.path() + "/health.proto", R"(
      syntax = "proto3";
      package grpc.health.v1;
      message Request {}
      message Response {
        enum Status { UNKNOWN = 0; SERVING = 1; }
        Status status = 1;
      }
      service Health { rpc Check(Request) returns (Response); })"));
  EXPECT_THAT(Grpcurl({"-import-path", dir.path(), "-proto", "health.proto"},
                      "grpc.health.v1.Health/Check"),
              HasSubstr(R"("status": "SERVING")"));
}

}  // namespace
}  // namespace flowtier
