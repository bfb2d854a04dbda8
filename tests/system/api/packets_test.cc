// Packets to and from a controller.

#include <string>
#include <vector>

#include "tests/system/harness/calls.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

std::string Bytes(const Frame& frame) { return {frame.begin(), frame.end()}; }

class PacketsTest : public StartedTest<kDefaults> {
 protected:
  Replies<v1::PacketIn> Subscribe(uint32_t controller_id) const {
    v1::ReceivePacketsRequest request;
    request.set_controller_id(controller_id);
    return ReceivePackets(address(), request);
  }

  static v1::SendPacketRequest PacketOut(const Frame& frame, const std::string& actions) {
    v1::SendPacketRequest request;
    request.set_frame(Bytes(frame));
    *request.mutable_actions() = RuleOf("actions=" + actions).rule().actions();
    return request;
  }
};

TEST_F(PacketsTest, PacketInCarriesTheEditedFrameAndItsContext) {
  AddHosts(2);
  SetRules(R"(
      udp actions=mod_tp_dst:7,goto_table:3
      table=3,cookie=0x42 actions=controller(id=5,reason=no_match,max_len=40,userdata=01.fe))");
  const Replies<v1::PacketIn> packets = Subscribe(5);
  host(2).Send(BuildFrame({}));

  const v1::PacketIn packet = Must(packets());
  const std::string edited = Bytes(BuildFrame({.dst_port = 7}));
  EXPECT_EQ(packet.frame(), edited.substr(0, 40));
  EXPECT_EQ(packet.length(), edited.size());
  EXPECT_EQ(packet.bridge(), "default");
  EXPECT_EQ(packet.in_port(), 2);
  EXPECT_EQ(packet.reason(), v1::PACKET_IN_REASON_NO_MATCH);
  EXPECT_EQ(packet.userdata(), "\x01\xfe");
  EXPECT_EQ(packet.table(), 3);
  EXPECT_EQ(packet.cookie(), 0x42);
}

TEST_F(PacketsTest, APacketPausesAfterAGroupAndNatAndResumesFromThere) {
  AddHosts(2);
  Write(
      Batch({Insert(ResourceOf("group_id=1,type=select,bucket=ct(commit,table=1,nat(dst=10.0.0.7)),"
                               "bucket=ct(commit,table=1,nat(dst=10.0.0.7))"))}));
  SetRules(R"(
      udp actions=load:5->reg0[],group:1
      table=1 actions=controller(id=6,pause),goto_table:2
      table=2,reg0=5,ct_state=+new+dnat actions=output:2)");
  const Replies<v1::PacketIn> packets = Subscribe(6);
  const Frame translated = BuildFrame({.dst = "10.0.0.7"});
  for (int packet = 0; packet < 2; ++packet) {
    EXPECT_THAT(Exchange({{1, BuildFrame({})}}, 0), testing::IsEmpty());
    const v1::PacketIn paused = Must(packets());
    EXPECT_EQ(paused.frame(), Bytes(translated));
    v1::SendPacketRequest request;
    request.set_frame(paused.frame());
    request.mutable_in_port()->set_number(paused.in_port());
    *request.mutable_fields() = paused.fields();
    *request.mutable_continuation() = paused.continuation();
    Must(api().SendPacket(request));
    EXPECT_EQ(host(2).Receive(), translated);
  }
}

TEST_F(PacketsTest, PacketInGoesToEverySubscriberOfItsIdAndNoOther) {
  AddHosts(1);
  SetRules(R"(
      udp actions=controller(id=11)
      tcp actions=controller(id=12)
      icmp actions=controller(id=13))");
  const std::vector subscribers = {Subscribe(11), Subscribe(11), Subscribe(12)};
  const Frame udp = BuildFrame({});
  const Frame tcp = BuildFrame({.proto = IPPROTO_TCP});
  Exchange({{1, BuildFrame({.proto = IPPROTO_ICMP})}, {1, udp}, {1, tcp}}, 0);
  EXPECT_EQ(Must(subscribers[0]()).frame(), Bytes(udp));
  EXPECT_EQ(Must(subscribers[1]()).frame(), Bytes(udp));
  EXPECT_EQ(Must(subscribers[2]()).frame(), Bytes(tcp));
  EXPECT_THAT(Drops(), ElementsAre(Pair("no_controller", 1)));
}

TEST_F(PacketsTest, WhatASlowSubscriberMissesIsCounted) {
  AddHosts(1, {.mtu = 9000});
  SetRules("actions=controller(id=21)");
  const Replies<v1::PacketIn> packets = Subscribe(21);
  const std::vector<PortFrame> burst(64, {1, Sized({}, 9000)});
  Eventually("the subscriber's queue overflows", [&] {
    Exchange(burst, 0);
    return Drops().contains("controller_overflow");
  });

  const uint64_t missed = Drops()["controller_overflow"];
  for (uint64_t queued = Packets().Total() - missed; queued > 0; --queued) Must(packets());
  const Frame last = Numbered({}, 1);
  host(1).Send(last);
  const v1::PacketIn packet = Must(packets());
  EXPECT_EQ(packet.frame(), Bytes(last));
  EXPECT_EQ(packet.overflowed(), missed);
}

TEST_F(PacketsTest, PacketOutRunsItsActions) {
  AddHosts(1);
  AddHosts(1, {.hook = v1::HOOK_XDP});
  Must(api().SendPacket(PacketOut(BuildFrame({}), "output:1,mod_nw_ttl:9,output:2")));
  EXPECT_EQ(host(1).Receive(), BuildFrame({}));
  EXPECT_EQ(host(2).Receive(), BuildFrame({.ttl = 9}));
}

TEST_F(PacketsTest, PacketOutCanTakeTheWholePipelineFromAnIngressPort) {
  AddHosts(2);
  SetRules("cookie=1,in_port=1 actions=output:2");
  const Frame frame = BuildFrame({});
  v1::SendPacketRequest request = PacketOut(frame, "drop");
  request.add_actions()->mutable_goto_table()->set_table(0);
  request.mutable_in_port()->set_name(host(1).port());
  Must(api().SendPacket(request));
  EXPECT_EQ(host(2).Receive(), frame);
  EXPECT_EQ(CountsByCookie()[1], (Counts{1, frame.size()}));
}

TEST_F(PacketsTest, PacketOutOfAnImpossibleSizeIsRefused) {
  for (const size_t bytes : {0, 13, 100'000}) {
    EXPECT_EQ(api().SendPacket(PacketOut(Frame(bytes), "output:1")).code(),
              absl::StatusCode::kInvalidArgument)
        << bytes;
  }
}

}  // namespace
}  // namespace flowtier
