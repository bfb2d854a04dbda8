// A flood reaches every port of a large bridge, in the kernel and in the workers.

#include "absl/strings/str_format.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

class FloodsTest : public PlacementTest {
 protected:
  static constexpr int kPorts = 100;

  // The far ends are all in one namespace.
  void AddManyPorts() {
    SpoilDaemon();
    far_.emplace(Must(lab::Namespace::Create()));
    Must(far_->SetSysctl("ipv6/conf/default/disable_ipv6", "1"));
    std::vector<std::string> near;
    std::vector<std::string> far;
    std::vector<v1::Update> ports;
    for (uint32_t i = 1; i <= kPorts; ++i) {
      near.push_back(absl::StrFormat("link add f%d index %d type veth peer name f%d netns %d", i,
                                     5000 + i, i, far_->tid()));
      near.push_back(absl::StrFormat("link set f%d addrgenmode none", i));
      near.push_back(absl::StrFormat("link set f%d up", i));
      far.push_back(absl::StrFormat("link set f%d up", i));
      ports.push_back(Insert(PortOf(absl::StrCat("f", i), {.number = i})));
    }
    Must(switch_ns().Ip(near));
    Must(far_->Ip(far));
    Write(Batch(ports));
    for (int i = 1; i <= kPorts; ++i)
      sockets_.push_back(Must(lab::FrameSocket::Open(*far_, absl::StrCat("f", i))));
    Eventually("all are up", [&] {
      return std::ranges::all_of(Must(api().ListPorts()).ports(),
                                 [](const auto& port) { return port.status().up(); });
    });
  }

  void ExpectFlooded(int from, uint32_t frames, const FrameSpec& out = kBroadcast) const {
    for (uint32_t number = 0; number < frames; ++number)
      Must(sockets_[from - 1].Send(Numbered(kBroadcast, number)));
    for (int port = 1; port <= kPorts; ++port) {
      for (uint32_t number = 0; number < frames && port != from; ++number)
        ASSERT_EQ(Hex(Must(sockets_[port - 1].Receive())), Hex(Numbered(out, number))) << port;
      ASSERT_FALSE(sockets_[port - 1].Receive(absl::ZeroDuration()).ok()) << port;
    }
  }

  static inline const FrameSpec kBroadcast = {.eth_dst = "ff:ff:ff:ff:ff:ff"};
  std::optional<lab::Namespace> far_;
  std::vector<lab::FrameSocket> sockets_;
};

TEST_P(FloodsTest, EveryOtherPortGetsEachFrameOnceAndInOrder) {
  AddManyPorts();
  Write(Batch({Upsert(ResourceOf("meter=1,pktps,band=type=drop,rate=1000000"))}));
  Write(Batch({Upsert(RuleOf("priority=1 actions=flood")),
               Upsert(RuleOf("in_port=50 actions=mod_nw_ttl:9,flood")),
               Upsert(RuleOf("in_port=7 actions=meter:1,flood"))}));
  const uint32_t burst = Scaled(300, 10);
  for (const int from : {1, 7, 50, kPorts}) {
    SCOPED_TRACE(from);
    FrameSpec out = kBroadcast;
    if (from == 50) out.ttl = 9;
    ExpectFlooded(from, 1, out);
    const lab::TierPackets before = Packets();
    ExpectFlooded(from, burst, out);
    EXPECT_EQ((Packets() - before).In(tier()), burst);
  }
  EXPECT_THAT(Drops(), testing::IsEmpty());
  EXPECT_EQ(Must(api().ListPorts()).ports(1).status().sent_packets(), 4 * (burst + 1));
}

INSTANTIATE_PLACEMENTS(FloodsTest, testing::Values(kTcBpf, kUserAtTc));

}  // namespace
}  // namespace flowtier
