// The plugin, with Debian's host-local, called by the CNI project's cnitool and directly.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netdb.h>
#include <poll.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "datapath/text/rule_text.h"
#include "proto/codec.h"
#include "tests/lab/daemon.h"
#include "tests/lab/frame_socket.h"
#include "tests/lab/ping.h"
#include "tests/lab/socket_address.h"
#include "tests/lab/tcp.h"
#include "tests/lab/veth.h"
#include "tools/client/client.h"

namespace flowtier {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using ::testing::HasSubstr;

constexpr uint16_t kUdpPort = 5000;

// A socket at kUdpPort.
class Udp {
 public:
  Udp(const lab::Namespace& ns, const std::string& address) {
    lab::SocketAddress own = lab::SocketAddress::Parse(address, kUdpPort).value();
    socket_ = ns.Socket(own.family(), SOCK_DGRAM).value();
    EXPECT_EQ(bind(socket_.Get(), own.get(), own.size()), 0) << address;
  }

  // Sends to `address`, and has `server` answer. Returns the senders that the two have seen.
  std::string Ask(const std::string& address, const Udp& server) const {
    Send(address);
    const std::string client = server.Receive();
    if (client.empty()) return "no question";
    server.Send(client);
    return absl::StrCat("asked by ", client, ", answered by ", Receive());
  }

 private:
  void Send(const std::string& address) const {
    lab::SocketAddress to = lab::SocketAddress::Parse(address, kUdpPort).value();
    EXPECT_EQ(sendto(socket_.Get(), "x", 1, 0, to.get(), to.size()), 1) << address;
  }

  // Returns the sender's address, or nothing if none sends.
  std::string Receive() const {
    if (!os::Await(socket_, POLLIN, absl::Now() + os::kPatience)) return "";
    sockaddr_storage storage{};
    auto* from = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof(storage);
    std::array<char, NI_MAXHOST> text{};
    EXPECT_EQ(recvfrom(socket_.Get(), text.data(), 1, 0, from, &size), 1);
    EXPECT_EQ(getnameinfo(from, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST), 0);
    return text.data();
  }

  Descriptor socket_;
};

class CniTest : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
    const absl::StatusOr<std::string> ipam = os::FindProgram("host-local");
    if (!ipam.ok() || !os::FindProgram("cnitool").ok()) GTEST_SKIP() << "needs ./dev env";
    path_ = fs::absolute("tools/cni").string() + ":" + fs::path(*ipam).parent_path().string();
    host_.emplace(lab::Namespace::Create().value());
    daemon_.emplace(lab::Daemon::Start(*host_).value());
    config_ = Json::parse(R"({"cniVersion": "1.1.0", "name": "net", "type": "flowtier",
      "isGateway": true, "ipam": {"type": "host-local", "routes": [{"dst": "0.0.0.0/0"}],
      "ranges": [[{"subnet": "10.7.0.0/24"}], [{"subnet": "fd07::/64"}]]}})");
    config_["server"] = daemon_->address();
    config_["dataDir"] = dir_.path() + "/pending";
    config_["ipam"]["dataDir"] = dir_.path() + "/leases";
    fs::create_directory(dir_.path() + "/lib");
    const Json list = {{"cniVersion", "1.1.0"}, {"name", "net"}, {"plugins", {config_}}};
    ASSERT_TRUE(os::WriteFile(dir_.path() + "/net.conflist", list.dump()).ok());
  }

  static std::string PathOf(const lab::Namespace& ns) {
    return absl::StrCat("/proc/", getpid(), "/task/", ns.tid(), "/ns/net");
  }

  // It keeps results in /var/lib, so it gets one of its own.
  os::Process StartTool(const std::string& command, const lab::Namespace& container) const {
    return host_
        ->Start({"unshare", "--mount", "sh", "-c", "mount --bind $0/lib /var/lib && cnitool \"$@\"",
                 dir_.path(), command, "net", PathOf(container)},
                {.env = {"NETCONFPATH=" + dir_.path(), "CNI_PATH=" + path_}})
        .value();
  }

  // Its complaint, or nothing.
  std::string Tool(const std::string& command, const lab::Namespace& container) const {
    os::Process tool = StartTool(command, container);
    return tool.Wait().value() == 0 ? "" : "failed: " + tool.Stderr();
  }

  Json Call(const std::string& command, const std::string& id, const lab::Namespace& container,
            const Json& changes = Json::object(), const std::string& arguments = "",
            const std::string& plugin = "tools/cni/flowtier") const {
    Json config = config_;
    config.merge_patch(changes);
    const os::CommandResult result =
        host_
            ->Run({plugin}, {.input = config.dump(),
                             .env = {"CNI_COMMAND=" + command, "CNI_CONTAINERID=" + id,
                                     "CNI_IFNAME=eth0", "CNI_NETNS=" + PathOf(container),
                                     "CNI_PATH=" + path_, "CNI_ARGS=" + arguments}})
            .value();
    Json reply = result.out.empty() ? Json::object() : Json::parse(result.out);
    EXPECT_EQ(result.exit_status != 0, reply.contains("code")) << reply << result.err;
    return reply;
  }

  // Runs one of the CNI project's plugins after flowtier's, which has given `previous`.
  Json Chain(const std::string& plugin, const std::string& id, const lab::Namespace& container,
             const Json& previous, Json changes) const {
    changes["prevResult"] = previous;
    changes["cniVersion"] = changes["prevResult"]["cniVersion"] = "1.0.0";
    const fs::path directory = fs::canonical(*os::FindProgram("host-local")).parent_path();
    return Call("ADD", id, container, changes, "", directory / plugin);
  }

  v1::PortState PortOf(const std::string& id) const {
    v1::ListPortsRequest request;
    request.mutable_selector()->set_bridge("net");
    (*request.mutable_selector()->mutable_labels())["cni.container"] = id;
    return Client::Connect(daemon_->address())->ListPorts(request)->ports().at(0);
  }

  uint64_t PacketsIn(const std::string& tier) const {
    const v1::GetStatusResponse status = Client::Connect(daemon_->address())->GetStatus().value();
    return std::ranges::find(status.tiers(), tier, &v1::TierStatus::name)->packets();
  }

  // As much of each as so many containers have.
  void ExpectAttached(size_t containers) const {
    const Client client = Client::Connect(daemon_->address()).value();
    std::set<std::string> owners;
    const v1::ListRulesResponse rules = client.ListRules().value();
    for (const v1::RuleState& rule : rules.rules()) owners.insert(rule.owner());
    owners.erase("cni:net");
    EXPECT_EQ(owners.size(), containers);
    const v1::ListPortsResponse ports = client.ListPorts().value();
    EXPECT_EQ(std::ranges::count_if(ports.ports(), [](auto& p) { return p.port().has_device(); }),
              containers);
    EXPECT_EQ(host_->Output({"sh", "-c", "ip -oneline link | grep ': ftc' | wc -l"}).value(),
              absl::StrCat(containers, "\n"));
    EXPECT_EQ(host_->Output({"sh", "-c", "find $0 -name '10.*' | wc -l", dir_.path()}).value(),
              absl::StrCat(containers, "\n"));
  }

  const lab::TempDir dir_ = lab::TempDir::Create().value();
  std::string path_;
  Json config_;
  std::optional<lab::Namespace> host_;
  std::optional<lab::Daemon> daemon_;
};

TEST_F(CniTest, ContainersReachEachOtherAndTheHostUntilTheyAreDeleted) {
  const lab::Namespace a = lab::Namespace::Create().value(), b = lab::Namespace::Create().value();
  EXPECT_EQ(Tool("status", a), "");
  ASSERT_EQ(Tool("add", a), "");
  ASSERT_EQ(Tool("add", b), "");
  for (const char* address : {"10.7.0.3", "fd07::3", "10.7.0.1", "fd07::1"})
    EXPECT_EQ(lab::Ping(a, address).status(), absl::OkStatus());
  EXPECT_THAT(a.Output({"ip", "route"}).value(), HasSubstr("default via 10.7.0.1"));
  EXPECT_EQ(Tool("check", a), "");
  ExpectAttached(2);

  ASSERT_TRUE(a.Ip({"route delete default"}).ok());
  EXPECT_THAT(Tool("check", a), HasSubstr("eth0 has lost the route to 0.0.0.0/0"));
  ASSERT_TRUE(a.Ip({"address delete 10.7.0.2/24 dev eth0"}).ok());
  EXPECT_THAT(Tool("check", a), HasSubstr("eth0 has lost the address 10.7.0.2"));
  for (int i = 0; i < 2; ++i) EXPECT_EQ(Tool("del", a), "");
  ExpectAttached(1);
  EXPECT_EQ(Tool("gc", a), "");
  ExpectAttached(0);
}

// The first ARP request must be answered, since there is no second.
TEST_F(CniTest, TwoHundredAreAddedAtOnceAndEachForwardsWhenItsCallReturns) {
  std::vector<lab::Namespace> containers;
  std::vector<os::Process> calls;
  for (int i = 0; i < 200; ++i) containers.push_back(lab::Namespace::Create().value());
  for (const lab::Namespace& container : containers) calls.push_back(StartTool("add", container));
  std::set<std::string> addresses;
  for (size_t i = 0; i < calls.size(); ++i) {
    ASSERT_EQ(calls[i].Wait(absl::Minutes(3)).value(), 0) << calls[i].Stderr();
    addresses.insert(Json::parse(calls[i].Stdout())["ips"][0]["address"].get<std::string>());
    ASSERT_TRUE(containers[i].SetSysctl("ipv4/neigh/eth0/retrans_time_ms", "100000").ok());
    ASSERT_EQ(lab::Ping(containers[i], "10.7.0.1").status(), absl::OkStatus());
  }
  EXPECT_EQ(addresses.size(), 200);
  ExpectAttached(200);

  calls.clear();
  for (const lab::Namespace& container : containers) calls.push_back(StartTool("del", container));
  for (os::Process& call : calls)
    ASSERT_EQ(call.Wait(absl::Minutes(3)).value(), 0) << call.Stderr();
  ExpectAttached(0);
}

TEST_F(CniTest, ForgedFramesGoNowhere) {
  const lab::Namespace a = lab::Namespace::Create().value(), b = lab::Namespace::Create().value();
  const std::string mac = Call("ADD", "a", a)["interfaces"][1]["mac"];
  const std::string to = Call("ADD", "b", b)["interfaces"][1]["mac"];
  const auto sender = lab::FrameSocket::Open(a, "eth0"),
             receiver = lab::FrameSocket::Open(b, "eth0");
  const auto frame = [&](FrameSpec spec) {
    spec.eth_dst = to;
    if (spec.eth_src == FrameSpec().eth_src) spec.eth_src = mac;
    if (spec.src.find(':') != std::string::npos) spec.dst = "fd07::3";
    return BuildFrame(spec);
  };
  const auto advert = [&](char host) {
    std::string target(16, 0);
    target.replace(0, 2, "\xfd\x07").back() = host;
    return frame({.src = "fd07::2",
                  .ttl = 255,
                  .proto = IPPROTO_ICMPV6,
                  .src_port = 136,
                  .dst_port = 0,
                  .payload = target});
  };
  const FrameSpec router = {
      .src = "fd07::2", .proto = IPPROTO_ICMPV6, .src_port = 134, .dst_port = 0};
  FrameSpec in_pieces = router, with_options = router;
  in_pieces.fragment = Fragment::kFirst;
  with_options.extensions = {IPPROTO_HOPOPTS};
  Frame without_length = frame(with_options);
  without_length[18] = without_length[19] = 0;
  const std::vector<Frame> forged = {frame({.src = "10.7.0.9"}),
                                     frame({.src = "fd07::9"}),
                                     frame({.eth_src = "02:00:00:00:00:09", .src = "10.7.0.2"}),
                                     frame({.arp = 2, .src = "10.7.0.1"}),
                                     frame({.vlans = {{.tci = 5}}, .src = "10.7.0.2"}),
                                     frame(router),
                                     frame(in_pieces),
                                     frame(with_options),
                                     without_length,
                                     advert(1)};
  std::set<Frame> honest = {frame({.src = "10.7.0.2"}), frame({.src = "fd07::2"}),
                            frame({.arp = 2, .src = "10.7.0.2"}), advert(2)};
  for (const Frame& each : forged) ASSERT_TRUE(sender->Send(each).ok());
  for (const Frame& each : honest) ASSERT_TRUE(sender->Send(each).ok());
  while (!honest.empty()) {
    const absl::StatusOr<Frame> got = receiver->Receive();
    ASSERT_TRUE(got.ok()) << Hex(*honest.begin());
    EXPECT_THAT(forged, testing::Not(testing::Contains(*got)));
    honest.erase(*got);
  }
  const Client client = Client::Connect(daemon_->address()).value();
  EXPECT_TRUE(
      os::WaitFor([&] { return (*client.GetStatus()->mutable_drops())["rule"] >= forged.size(); }));
}

TEST_F(CniTest, ContainerCannotSendToATunnelsUdpPortOfAnyHost) {
  const lab::Namespace a = lab::Namespace::Create().value(), b = lab::Namespace::Create().value();
  const std::string mac = Call("ADD", "a", a)["interfaces"][1]["mac"];
  const std::string to = Call("ADD", "b", b)["interfaces"][1]["mac"];
  const Client client = Client::Connect(daemon_->address()).value();
  v1::WriteRequest write;
  v1::Port& port = *write.add_updates()->mutable_insert()->mutable_port();
  port.set_name("overlay");
  port.mutable_tunnel()->set_type(v1::Port::Tunnel::TYPE_VXLAN);
  port.mutable_tunnel()->set_dst_port(8472);
  ASSERT_EQ(client.Write(write).status(), absl::OkStatus());

  const auto sender = lab::FrameSocket::Open(a, "eth0"),
             receiver = lab::FrameSocket::Open(b, "eth0");
  const auto frame = [&](bool ipv6, uint16_t dst_port, Fragment fragment = Fragment::kNo) {
    return BuildFrame({.eth_dst = to,
                       .eth_src = mac,
                       .src = ipv6 ? "fd07::2" : "10.7.0.2",
                       .dst = ipv6 ? "2001:db8::2" : "192.0.2.2",
                       .fragment = fragment,
                       .dst_port = dst_port});
  };
  const std::vector<Frame> forged = {frame(false, 8472), frame(true, 8472),
                                     frame(false, 8472, Fragment::kFirst),
                                     frame(true, 8472, Fragment::kFirst)};
  const Frame honest = frame(false, 8473);
  for (const Frame& each : forged) ASSERT_TRUE(sender->Send(each).ok());
  ASSERT_TRUE(sender->Send(honest).ok());
  for (Frame got; got != honest;) {
    got = receiver->Receive().value();
    EXPECT_THAT(forged, testing::Not(testing::Contains(got)));
  }
  EXPECT_TRUE(os::WaitFor(
      [&] { return (*client.GetStatus()->mutable_drops())["forged_tunnel"] == forged.size(); }));
}

TEST_F(CniTest, AddIsSafeToRepeatAndMendsWhatIsMissing) {
  const lab::Namespace a = lab::Namespace::Create().value();
  const Json first = Call("ADD", "a", a);
  EXPECT_EQ(first["cniVersion"], "1.1.0");
  EXPECT_EQ(first["ips"][0], Json::parse(R"({"address": "10.7.0.2/24", "gateway": "10.7.0.1",
                                             "interface": 1})"));
  ASSERT_TRUE(daemon_->Stop().ok());
  EXPECT_EQ(Call("ADD", "a", a)["code"], 11);
  EXPECT_EQ(Call("STATUS", "", a)["code"], 50);
  ASSERT_TRUE(daemon_->Restart().ok());
  EXPECT_EQ(Call("ADD", "a", a), first);

  v1::WriteRequest write;
  write.set_owner("cni:net:a:eth0");
  write.add_updates()->mutable_delete_selected()->mutable_rules()->set_bridge("net");
  ASSERT_TRUE(Client::Connect(daemon_->address())->Write(write).ok());
  EXPECT_THAT(Call("CHECK", "a", a).value("msg", ""), HasSubstr("have changed"));
  EXPECT_TRUE(Call("ADD", "a", a).contains("ips"));
  EXPECT_EQ(Call("CHECK", "a", a), Json::object());
  ExpectAttached(1);
}

TEST_F(CniTest, WhatIsDeletedWhileNoDaemonRunsGoesWithTheNextCall) {
  const lab::Namespace a = lab::Namespace::Create().value(), b = lab::Namespace::Create().value();
  Call("ADD", "a", a);
  Call("ADD", "b", b);
  ASSERT_TRUE(daemon_->Stop().ok());
  EXPECT_EQ(Call("DEL", "a", a), Json::object());
  EXPECT_EQ(Call("DEL", "b", b), Json::object());
  EXPECT_FALSE(a.Ifindex("eth0").ok());
  ASSERT_TRUE(daemon_->Restart().ok());
  EXPECT_TRUE(Call("ADD", "a", a).contains("ips"));
  EXPECT_EQ(Call("CHECK", "a", a), Json::object());
  ExpectAttached(1);
}

TEST_F(CniTest, AContainerGetsTheAddressesThatItAsksForAndAnnouncesThem) {
  const lab::Namespace a = lab::Namespace::Create().value(), b = lab::Namespace::Create().value();
  Call("ADD", "a", a);
  Json asked = Json::parse(R"({"runtimeConfig": {"ips": ["10.7.0.50/24", "fd07::50/64"]}})");
  Call("ADD", "old", b, asked, "IgnoreUnknown=1;MAC=02:00:00:00:00:0a");
  const auto knows = [&](const std::string& address, const std::string& mac) {
    return a.Output({"ip", "neighbour", "show", address}).value().find(mac) != std::string::npos;
  };
  for (const char* address : {"10.7.0.50", "fd07::50"}) {
    EXPECT_EQ(lab::Ping(a, address).status(), absl::OkStatus());
    EXPECT_TRUE(knows(address, "02:00:00:00:00:0a")) << address;
  }
  Call("DEL", "old", b);

  asked["runtimeConfig"]["mac"] = "02:00:00:00:00:0B";
  const Json result =
      Call("ADD", "new", b, asked, "IgnoreUnknown=1;K8S_POD_NAMESPACE=shop;K8S_POD_NAME=web-0");
  EXPECT_EQ(result["interfaces"][1]["mac"], "02:00:00:00:00:0b");
  // Nothing is sent to it meanwhile, so only its announcement can correct the entry.
  for (const char* address : {"10.7.0.50", "fd07::50"})
    EXPECT_TRUE(os::WaitFor([&] { return knows(address, "02:00:00:00:00:0b"); })) << address;
  EXPECT_EQ(lab::Ping(a, "10.7.0.50").status(), absl::OkStatus());
  EXPECT_EQ(Call("CHECK", "new", b, asked), Json::object());

  v1::ListPortsRequest named;
  named.mutable_selector()->set_bridge("net");
  (*named.mutable_selector()->mutable_labels())["cni.pod"] = "shop/web-0";
  EXPECT_EQ(Client::Connect(daemon_->address())->ListPorts(named)->ports_size(), 1);
}

// Both ends keep one port throughout, so to the switch all exchanges are a single connection.
TEST_F(CniTest, RepliesGoBackThroughTheHostOnlyIfItHasTranslatedTheRequest) {
  const lab::Namespace a = lab::Namespace::Create().value(), b = lab::Namespace::Create().value();
  Call("ADD", "a", a);
  Call("ADD", "b", b);
  ASSERT_TRUE(host_->SetSysctl("ipv4/ip_forward", "1").ok());
  ASSERT_TRUE(host_->SetSysctl("ipv6/conf/all/forwarding", "1").ok());
  // The host cannot resolve a neighbour for a forwarded packet before its link-local address is
  // valid.
  ASSERT_EQ(lab::Ping(*host_, "fd07::3").status(), absl::OkStatus());
  ASSERT_TRUE(a.Ip({"route add fd96::/64 via fd07::1"}).ok());
  ASSERT_TRUE(host_
                  ->Output({"nft", "-f", "-"}, {.input = R"(table inet services {
    chain prerouting {
      type nat hook prerouting priority dstnat
      ip daddr 10.96.0.1 dnat ip to 10.7.0.3
      ip6 daddr fd96::1 dnat ip6 to fd07::3
    }
  }
  )"})
                  .ok());
  for (const auto& [own, other, service] :
       {std::array{"10.7.0.2", "10.7.0.3", "10.96.0.1"}, {"fd07::2", "fd07::3", "fd96::1"}}) {
    const Udp client(a, own), server(b, other);
    for (const char* address : {service, other, service, service, other}) {
      ASSERT_EQ(client.Ask(address, server),
                absl::StrCat("asked by ", own, ", answered by ", address));
    }
    // The back end may have spoken first.
    ASSERT_TRUE(Client::Connect(daemon_->address())->FlushConnections().ok());
    ASSERT_EQ(server.Ask(own, client), absl::StrCat("asked by ", other, ", answered by ", own));
    for (const char* address : {service, other, service}) {
      ASSERT_EQ(client.Ask(address, server),
                absl::StrCat("asked by ", own, ", answered by ", address));
    }
  }
}

TEST_F(CniTest, TrafficBetweenContainersStaysInBpfAndPassesTheUsersPolicy) {
  const lab::Namespace a = lab::Namespace::Create().value(), b = lab::Namespace::Create().value();
  Call("ADD", "a", a);
  Call("ADD", "b", b);
  for (const char* address : {"10.7.0.3", "fd07::3"}) {
    EXPECT_TRUE(os::WaitFor([&] {
      const uint64_t bpf = PacketsIn("tc-bpf"), user = PacketsIn("user");
      return lab::Ping(a, address, {.count = 500}).ok() && PacketsIn("tc-bpf") - bpf >= 1000 &&
             PacketsIn("user") - user < 20;
    })) << address;
  }

  v1::WriteRequest write;
  v1::Rule& rule = *write.add_updates()->mutable_insert()->mutable_rule();
  rule = EncodeRule(ParseRule("table=1,priority=9,icmp,ct_state=-trk actions=drop").value());
  rule.set_bridge("net");
  ASSERT_TRUE(Client::Connect(daemon_->address())->Write(write).ok());
  EXPECT_FALSE(lab::Ping(a, "10.7.0.3", {.timeout = absl::Milliseconds(200)}).ok());
  EXPECT_EQ(lab::TransferTcp(a, b, "10.7.0.3", 1000).status(), absl::OkStatus());
}

TEST_F(CniTest, IpMasqHidesContainersFromTheOutsideButNotFromEachOther) {
  const lab::Namespace a = lab::Namespace::Create().value(), b = lab::Namespace::Create().value(),
                       outside = lab::Namespace::Create().value();
  ASSERT_TRUE(lab::AddVeth(*host_, outside,
                           {.port = "uplink", .addresses = {"192.0.2.2/24", "2001:db8::2/64"}})
                  .ok());
  ASSERT_TRUE(host_->SetSysctl("ipv6/conf/uplink/disable_ipv6", "0").ok());
  ASSERT_TRUE(host_
                  ->Ip({"address add 192.0.2.1/24 dev uplink",
                        "address add 2001:db8::1/64 dev uplink nodad",
                        "address add fe80::1/64 dev uplink nodad"})
                  .ok());
  const Json changes = Json::parse(R"({"ipMasq": true,
    "ipam": {"routes": [{"dst": "0.0.0.0/0"}, {"dst": "::/0"}]}})");
  ASSERT_EQ(Call("ADD", "a", a, changes).value("msg", ""), "");
  ASSERT_EQ(Call("ADD", "b", b, changes).value("msg", ""), "");
  EXPECT_EQ(Udp(a, "10.7.0.2").Ask("192.0.2.2", Udp(outside, "192.0.2.2")),
            "asked by 192.0.2.1, answered by 192.0.2.2");
  EXPECT_EQ(Udp(a, "fd07::2").Ask("2001:db8::2", Udp(outside, "2001:db8::2")),
            "asked by 2001:db8::1, answered by 2001:db8::2");
  ASSERT_TRUE(a.Ip({"route add 10.7.0.3 via 10.7.0.1"}).ok());
  EXPECT_EQ(Udp(a, "10.7.0.2").Ask("10.7.0.3", Udp(b, "10.7.0.3")),
            "asked by 10.7.0.2, answered by 10.7.0.3");
}

// A slow machine only makes a transfer take longer.
void ExpectTenMegabitsEachWay(const lab::Namespace& a, const lab::Namespace& b) {
  constexpr uint64_t kTwoSecondsWorth = 2'500'000;
  for (const auto& [from, to, address] : {std::tuple(&a, &b, "10.7.0.3"), {&b, &a, "10.7.0.2"}}) {
    const absl::StatusOr<lab::TcpResult> result =
        lab::TransferTcp(*from, *to, address, kTwoSecondsWorth);
    ASSERT_EQ(result.status(), absl::OkStatus());
    EXPECT_GT(result->elapsed, absl::Milliseconds(800)) << address;  // The burst may be a second's.
  }
}

TEST_F(CniTest, TheBandwidthCapabilityLimitsBothDirections) {
  const lab::Namespace a = lab::Namespace::Create().value(), b = lab::Namespace::Create().value();
  Json limits = Json::parse(R"({"runtimeConfig": {"bandwidth": {"ingressRate": 10000000,
    "ingressBurst": 4294967295, "egressRate": 10000000, "egressBurst": 4294967295}}})");
  const Json first = Call("ADD", "a", a, limits);
  Call("ADD", "b", b);
  ExpectTenMegabitsEachWay(a, b);
  EXPECT_EQ(Call("CHECK", "a", a, limits), Json::object());
  EXPECT_EQ(Call("ADD", "a", a, limits), first);

  limits["runtimeConfig"]["bandwidth"] = {{"EgressRate", 5'000'000}, {"EgressBurst", 800'000}};
  EXPECT_THAT(Call("CHECK", "a", a, limits).value("msg", ""), HasSubstr("have changed"));
  Call("ADD", "a", a, limits);
  const v1::Port port = PortOf("a").port();
  EXPECT_EQ(port.policing().kbps(), 5000);
  EXPECT_EQ(port.policing().burst_kilobits(), 800);
  EXPECT_FALSE(port.has_shaping());
}

TEST_F(CniTest, AChainedBandwidthPluginLimitsBothDirectionsOrFails) {
  const lab::Namespace a = lab::Namespace::Create().value(), b = lab::Namespace::Create().value();
  const Json previous = Call("ADD", "a", a);
  Call("ADD", "b", b);
  const std::string port = previous["interfaces"][0]["name"];
  const bool has_clsact =
      absl::StrContains(host_->Output({"tc", "qdisc", "show", "dev", port}).value(), "clsact");
  const Json result = Chain("bandwidth", "a", a, previous, Json::parse(R"({"ingressRate": 10000000,
    "ingressBurst": 1000000, "egressRate": 10000000, "egressBurst": 1000000})"));
  ASSERT_EQ(result.contains("code"), has_clsact) << result;
  if (has_clsact) return;
  ASSERT_TRUE(os::WaitFor([&] {
    return lab::TransferTcp(a, b, "10.7.0.3", 500'000).ok() &&
           PortOf("a").status().receive_drops() > 0;
  }));
  ExpectTenMegabitsEachWay(a, b);
  EXPECT_EQ(Call("CHECK", "a", a), Json::object());
}

TEST_F(CniTest, AMacAddressComesFromTheConfigurationOrFromALaterPlugin) {
  const lab::Namespace a = lab::Namespace::Create().value(), b = lab::Namespace::Create().value();
  EXPECT_EQ(Call("ADD", "a", a, {{"mac", "02:00:00:00:00:0a"}})["interfaces"][1]["mac"],
            "02:00:00:00:00:0a");
  const Json unchecked = {{"macspoofchk", false}};
  Chain("tuning", "b", b, Call("ADD", "b", b, unchecked),
        {{"mac", "02:00:00:00:00:0b"}, {"dataDir", dir_.path() + "/tuning"}});
  EXPECT_THAT(b.Output({"ip", "link", "show", "eth0"}).value(), HasSubstr("02:00:00:00:00:0b"));
  for (const char* address : {"10.7.0.2", "fd07::2"})
    EXPECT_EQ(lab::Ping(b, address).status(), absl::OkStatus());
  EXPECT_EQ(Call("CHECK", "b", b, unchecked), Json::object());
}

TEST_F(CniTest, ASyntaxErrorIsNamedByLine) {
  const os::CommandResult result =
      host_
          ->Run({"tools/cni/flowtier"},
                {.input = "{\n\"name\": \"net\",\n}", .env = {"CNI_COMMAND=STATUS"}})
          .value();
  const Json reply = Json::parse(result.out);
  EXPECT_EQ(reply["code"], 6);
  EXPECT_THAT(reply.value("msg", ""), HasSubstr("line 3"));
}

TEST_F(CniTest, GcKeepsTheValidAndFreesThoseWhoseNamespaceIsGone) {
  const lab::Namespace a = lab::Namespace::Create().value();
  Call("ADD", "a", a);
  Call("ADD", "b", lab::Namespace::Create().value());
  Call("GC", "", a,
       Json::parse(R"({"cni.dev/valid-attachments": [{"containerID": "a", "ifname": "eth0"}]})"));
  ExpectAttached(1);
  EXPECT_EQ(Call("CHECK", "a", a), Json::object());
}

TEST_F(CniTest, AddsToTheResultOfEarlierPluginsInTheirVersion) {
  const lab::Namespace a = lab::Namespace::Create().value();
  const Json result = Call("ADD", "a", a, Json::parse(R"({"cniVersion": "0.4.0", "mtu": 1400,
    "dns": {"nameservers": ["10.7.0.1"]}, "prevResult": {"interfaces": [{"name": "lo"}]}})"));
  EXPECT_EQ(result["cniVersion"], "0.4.0");
  EXPECT_EQ(result["interfaces"][0]["name"], "lo");
  EXPECT_EQ(result["ips"][1]["interface"], 2);
  EXPECT_EQ(result["ips"][1]["version"], "6");
  EXPECT_EQ(result["dns"]["nameservers"][0], "10.7.0.1");
  EXPECT_THAT(a.Output({"ip", "link", "show", "eth0"}).value(), HasSubstr("mtu 1400"));
  EXPECT_EQ(Call("VERSION", "", a)["supportedVersions"].back(), "1.1.0");
}

TEST_F(CniTest, BadCallsNameTheCauseAndLeaveNothing) {
  const lab::Namespace a = lab::Namespace::Create().value();
  for (const auto& [changes, code, words] : std::vector<std::tuple<const char*, int, const char*>>{
           {R"({"cniVersion": "9.0.0"})", 1, "'9.0.0'"},
           {R"({"ipMasq": 1})", 7, "ipMasq is 1"},
           {R"({"runtimeConfig": {"bandwidth": {"egressRate": -1}}})", 7, "egressRate is -1"},
           {R"({"ipam": {"type": "dhcp"}})", 2, "dhcp"},
           {R"({"runtimeConfig": {"mac": "01:00:00:00:00:01"}})", 7, "not a unicast MAC"},
           {R"({"args": {"cni": {"mac": 5}}})", 7, "mac is 5"},
           {R"({"mtu": "big"})", 7, "mtu is \"big\""},
           {R"({"mtu": 5})", 7, "mtu must be"},
           {R"({"ipam": {"type": "../x"}})", 7, "ipam.type"},
           {R"({"ipam": {"type": "none"}})", 7, "none is not in CNI_PATH"},
           {R"({"prevResult": 5})", 7, "prevResult is 5"},
           {R"({"ipam": {"ranges": []}})", 999, "host-local: "},
           {R"({"ipam": {"routes": [{"dst": "9.0.0.0/8", "gw": "192.0.2.9"}]}})", 7, "9.0.0.0"}}) {
    const Json reply = Call("ADD", "a", a, Json::parse(changes));
    EXPECT_EQ(reply.value("code", 0), code) << changes;
    EXPECT_THAT(reply.value("msg", ""), HasSubstr(words));
  }
  EXPECT_EQ(Call("DEL", "a", a, {{"ipMasq", true}, {"mtu", 5}}), Json::object());
  EXPECT_THAT(Call("ADD", "a b", a).value("msg", ""), HasSubstr("CNI_CONTAINERID"));
  EXPECT_THAT(Call("ADD", "a", *host_).value("msg", ""), HasSubstr("own namespace"));
  ASSERT_TRUE(a.Ip({"link add eth0 type veth"}).ok());
  EXPECT_THAT(Call("ADD", "a", a).value("msg", ""), HasSubstr("has a device eth0"));
  EXPECT_TRUE(a.Ifindex("eth0").ok());
  ExpectAttached(0);
}

}  // namespace
}  // namespace flowtier
