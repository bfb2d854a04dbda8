// Mirrors, samples, policing, snooping and ports' counts, in every tier.

#include <gmock/gmock.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

class PortServicesTest : public PlacementTest {
 protected:
  // $1 to $4 stand for the hosts' ports.
  void Put(std::string text) const {
    PortNames ports;
    for (int number = 1; number <= 4; ++number) {
      const std::string mark = absl::StrCat("$", number);
      if (!absl::StrContains(text, mark)) continue;
      absl::StrReplaceAll({{mark, host(number).port()}}, &text);
      ports[host(number).port()];
    }
    Write(Batch({Upsert(ResourceOf(text, ports))}));
  }

  v1::PortStatus Counts(int number) const { return StatusOf(host(number).port()); }

  void ChangePort(int number, absl::FunctionRef<void(v1::Port&)> change) const {
    v1::Entity entity = PortOf(host(number).port(), {.hook = HookOf(number)});
    change(*entity.mutable_port());
    Write(Batch({Upsert(entity)}));
  }

  void Snoop(v1::Bridge::Snooping how) const {
    v1::Entity bridge = BridgeOf("default");
    bridge.mutable_bridge()->set_multicast_snooping(how);
    Write(Batch({Upsert(bridge)}));
  }

  v1::ResourceState Resource() const { return Must(api().ListResources()).resources(0); }

  // XDP cannot copy a frame, and this placement has no other tier in the kernel.
  std::string CopyingTier() const { return tier() == "xdp" ? "user" : tier(); }

  void ExpectCopies(int from, const Frame& frame, const std::vector<int>& to,
                    Caller caller = Caller()) const {
    std::vector<PortFrame> expected;
    expected.reserve(to.size());
    for (const int port : to) expected.push_back({port, frame});
    ExpectCarried(to.size() > 1 ? CopyingTier() : tier(), {from, frame}, expected, caller);
  }

  const Frame plain_ = BuildFrame({});
};

TEST_P(PortServicesTest, AMirrorCopiesEachPacketOnceAsItArrivesOrLeaves) {
  AddHosts(3);
  SetRules("in_port=1 actions=mod_nw_ttl:9,2\nin_port=2 actions=1");
  const Frame edited = BuildFrame({.ttl = 9});
  ExpectCarried(tier(), {1, plain_}, {{2, edited}});

  Put("mirror=1,ingress=$1,output=$3");
  ExpectCarried(CopyingTier(), {1, plain_}, {{2, edited}, {3, plain_}});
  ExpectCopies(2, plain_, {1});
  Put("mirror=1,egress=$2,output=$3");
  ExpectCarried(CopyingTier(), {1, plain_}, {{2, edited}, {3, edited}});
  Put("mirror=1,all,output=$3");
  const uint64_t sent = ExpectCarried(CopyingTier(), {1, plain_}, {{2, edited}, {3, plain_}});
  EXPECT_EQ(Resource().mirrored().packets(), sent);

  Write(Batch({Delete(Resource().entity())}));
  ExpectCarried(tier(), {1, plain_}, {{2, edited}});
}

TEST_P(PortServicesTest, AMirrorCopiesOnceAcrossStagesAndHidesNoDrop) {
  AddHosts(3);
  SetRules("udp actions=ct(table=1)\ntable=1,udp actions=ct(commit),2\ntcp actions=drop");
  Put("mirror=1,all,output=$3");
  ExpectCopies(1, plain_, {2, 3});
  const Frame tcp = BuildFrame({.proto = IPPROTO_TCP});
  const uint64_t sent = ExpectCarried(tier(), {1, tcp}, {{3, tcp}});
  EXPECT_THAT(Drops(), testing::ElementsAre(testing::Pair("rule", sent)));
}

TEST_P(PortServicesTest, NormalLeavesAMirrorsPortAloneAndAVlanCanTakeTheCopies) {
  AddHosts(4);
  SetRules("actions=normal");
  Put("mirror=1,egress=$1,output=$4");
  ExpectCopies(1, plain_, {2, 3});
  ExpectCopies(4, plain_, {});

  SetVlans(1, "tag=10");
  SetVlans(2, "tag=10");
  SetVlans(3, "trunks=99");
  SetVlans(4, "tag=99");
  Put("mirror=1,all,vlan=10,output_vlan=99");
  ExpectCarried(CopyingTier(), {1, plain_},
                {{2, plain_}, {3, BuildFrame({.vlans = {{.tci = 99}}})}, {4, plain_}});
  Put("mirror=1,all,vlan=11,output_vlan=99");
  ExpectCopies(1, plain_, {2});
}

TEST_P(PortServicesTest, SamplesAreTakenInTheFlowsOwnTier) {
  AddHosts(2);
  SetRules(
      "udp actions=sample(probability=65535,collector_set_id=7),2\n"
      "tcp actions=sample(probability=65535,collector_set_id=7)\narp actions=2");
  Put("export=7,ipfix,collector=127.0.0.1");
  uint64_t sent = ExpectCarried(tier(), {1, plain_}, {{2, plain_}});
  const uint64_t dropped = ExpectCarried(tier(), {1, BuildFrame({.proto = IPPROTO_TCP})}, {});
  const Frame arp = BuildFrame({.arp = 1});
  ExpectCopies(1, arp, {2});
  Eventually("each is sampled", [&] { return Resource().samples() == sent + dropped; });
  EXPECT_THAT(Drops(), testing::ElementsAre(testing::Pair("rule", dropped)));

  Put("export=7,sflow,collector=127.0.0.1,sampling=1");
  sent = ExpectCarried(tier(), {1, arp}, {{2, arp}});
  sent += ExpectCarried(tier(), {1, plain_}, {{2, plain_}});
  Eventually("each is sampled once", [&] { return Resource().samples() == sent; });
}

TEST_P(PortServicesTest, PolicingDropsWhatExceedsItsBurstAndCountsIt) {
  constexpr size_t kBurst = 30;
  AddHosts(2);
  SetRules("in_port=1 actions=2\nin_port=2 actions=1");
  ChangePort(1, [](v1::Port& port) {
    port.mutable_policing()->set_packets_per_second(1);
    port.mutable_policing()->set_burst_packets(kBurst);
  });
  const absl::Time start = absl::Now();
  uint64_t sent = ExpectCarried(tier(), {1, plain_}, {{2, plain_}});
  const std::vector<PortFrame> many(100, {1, plain_});
  Exchange(many, 0);
  sent += many.size();
  Eventually("each has passed or been dropped",
             [&] { return Counts(2).sent_packets() + Counts(1).receive_drops() == sent; });
  const v1::PortStatus egress = Counts(2);
  EXPECT_GE(egress.sent_packets(), kBurst);
  EXPECT_LE(egress.sent_packets(), kBurst + 1 + absl::ToInt64Seconds(absl::Now() - start));
  EXPECT_EQ(egress.sent_bytes(), egress.sent_packets() * plain_.size());

  ChangePort(1, [](v1::Port& /*port*/) {});
  const uint64_t before = Counts(2).sent_packets();
  Exchange(many, many.size());
  EXPECT_EQ(Counts(2).sent_packets(), before + many.size());
}

TEST_P(PortServicesTest, APortCountsTheBytesThatLeaveAndWhatIsTooLong) {
  AddHosts(1);
  AddHosts(1, {.mtu = 1300});
  SetRules("in_port=1 actions=mod_vlan_vid:5,2");
  const Frame tagged = BuildFrame({.vlans = {{.tci = 5}}});
  const uint64_t sent = ExpectCarried(tier(), {1, plain_}, {{2, tagged}});
  EXPECT_EQ(Counts(2).sent_bytes(), sent * tagged.size());
  const uint64_t before = Counts(2).send_drops();
  Exchange({{1, Sized({}, 1400)}}, 0);
  Eventually("it is counted",
             [&] { return Drops()["too_big"] == 1 && Counts(2).send_drops() == before + 1; });
}

Frame Igmp(int host, const std::string& message) {
  return BuildFrame({.eth_dst = "01:00:5e:00:00:16",
                     .eth_src = HostMac(host),
                     .dst = "224.0.0.22",
                     .option_words = 1,
                     .proto = IPPROTO_IGMP,
                     .payload = message});
}

TEST_P(PortServicesTest, SnoopingSendsAGroupToItsMembersAndToRouters) {
  using namespace std::string_literals;
  AddHosts(4);
  SetRules("actions=normal");
  Snoop(v1::Bridge::SNOOPING_ON);
  const Frame data = BuildFrame({.eth_dst = "01:00:5e:01:02:03", .dst = "239.1.2.3"});
  const auto tell = [&](int from, const Frame& frame, size_t copies) {
    EXPECT_THAT(Exchange({{from, frame}}, copies), testing::SizeIs(copies));
  };
  const auto await = [&](int memberships, int outputs) {
    Eventually("the flow follows", [&] {
      return Must(api().ListMemberships()).memberships_size() == memberships &&
             std::ranges::none_of(Flows(), [&](const v1::Flow& flow) {
               return std::ranges::count_if(flow.actions(), &v1::Action::has_output) != outputs;
             });
    });
  };
  ExpectCopies(1, data, {2, 3, 4});

  tell(2, Igmp(2, "\x16\0\0\0\xef\1\2\3"s), 0);
  await(1, 1);
  ExpectCopies(1, data, {2});
  tell(3, Igmp(3, "\x22\0\0\0\0\0\0\1\4\0\0\0\xef\1\2\3"s), 0);
  await(2, 2);
  ExpectCopies(1, data, {2, 3});
  tell(2, Igmp(2, "\x17\0\0\0\xef\1\2\3"s), 0);
  await(1, 1);
  ExpectCopies(1, data, {3});

  tell(4, Igmp(4, "\x11\x64\0\0\0\0\0\0"s), 3);
  await(2, 2);
  ExpectCopies(1, data, {3, 4});
  tell(3, Igmp(3, "\x16\0\0\0\xef\1\2\3"s), 1);

  const Frame unknown = BuildFrame({.eth_dst = "01:00:5e:01:02:04", .dst = "239.1.2.4"});
  ExpectCopies(1, unknown, {2, 3, 4});
  Snoop(v1::Bridge::SNOOPING_STRICT);
  ExpectCopies(1, unknown, {4});
  ExpectCopies(1, BuildFrame({.eth_dst = "01:00:5e:00:00:fb", .dst = "224.0.0.251"}), {2, 3, 4});
  ChangePort(2, [](v1::Port& port) { port.set_multicast_router(true); });
  ExpectCopies(1, unknown, {2, 4});

  Snoop(v1::Bridge::SNOOPING_OFF);
  ExpectCopies(1, data, {2, 3, 4});
  EXPECT_THAT(Must(api().ListMemberships()).memberships(), testing::IsEmpty());
}

INSTANTIATE_PLACEMENTS(PortServicesTest, testing::ValuesIn(kEveryTier));

}  // namespace
}  // namespace flowtier
