// Prometheus metrics.

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;

constexpr uint16_t kPort = 9464;

class MetricsTest : public SwitchTest {
 protected:
  void SetUp() override {
    SwitchTest::SetUp();
    if (!IsSkipped()) Start(kXdp, {absl::StrCat("--metrics=127.0.0.1:", kPort)});
  }

  // In the daemon's own namespace.
  std::string Scrape() const {
    const Descriptor socket = Must(switch_ns().Socket(AF_INET, SOCK_STREAM));
    const sockaddr_in address = {AF_INET, htons(kPort), {htonl(INADDR_LOOPBACK)}};
    const std::string request = "GET /metrics HTTP/1.0\r\n\r\n";
    EXPECT_EQ(connect(socket.Get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)),
              0);
    EXPECT_EQ(send(socket.Get(), request.data(), request.size(), MSG_NOSIGNAL), request.size());
    std::string reply(1 << 20, '\0');
    reply.resize(std::max<ssize_t>(recv(socket.Get(), reply.data(), reply.size(), MSG_WAITALL), 0));
    return reply.substr(reply.find("\r\n\r\n") + 4);
  }
};

TEST_F(MetricsTest, CountTrafficInSeriesThatTrafficCannotAddToAndPromtoolAccepts) {
  AddHosts(2);
  const std::string odd = "a\"b\\c";
  Must(switch_ns().Output({"ip", "link", "add", odd, "type", "veth", "peer", "name", "odd"}));
  Write(Batch({Insert(BridgeOf("other")), Insert(PortOf(odd, {.bridge = "other"}))}));
  SpoilDaemon();
  const std::string before = Scrape();
  SetRules("udp actions=output:2");
  const uint64_t sent = ExpectCarried("xdp", {1, BuildFrame({})}, {{2, BuildFrame({})}});
  Exchange({{1, BuildFrame({.arp = 1})}}, 0);

  const std::string text = Scrape();
  EXPECT_THAT(text, HasSubstr("flowtier_tier_packets_total{tier=\"xdp\"} 1\n"));
  EXPECT_THAT(text, HasSubstr("flowtier_tier_flows{tier=\"xdp\"} 2\n"));
  EXPECT_THAT(text, HasSubstr("flowtier_dropped_packets_total{reason=\"no_match\"} 1\n"));
  EXPECT_THAT(text,
              HasSubstr(absl::StrCat("flowtier_port_sent_packets_total{bridge=\"default\",port=\"",
                                     host(2).port(), "\"} ", sent, "\n")));
  EXPECT_THAT(text, HasSubstr(R"(port="a\"b\\c")"));
  EXPECT_EQ(std::ranges::count(text, '\n'), std::ranges::count(before, '\n'));

  const os::CommandResult check =
      Must(os::RunCommand({"promtool", "check", "metrics"}, {.input = text}));
  EXPECT_EQ(check.exit_status, 0) << check.out << check.err;
}

TEST_F(MetricsTest, AddressThatIsWrongOrTakenIsNamed) {
  for (const auto& [address, words] :
       {std::pair<std::string, std::string>("9464", "is not HOST:PORT"),
        {absl::StrCat("127.0.0.1:", kPort), "is it in use"}}) {
    const auto second = lab::Daemon::Start(switch_ns(), {.flags = {"--metrics", address}});
    EXPECT_THAT(std::string(second.status().message()), HasSubstr(words));
  }
}

}  // namespace
}  // namespace flowtier
