#include "datapath/afxdp/forwarder.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "datapath/translate/test_pipeline.h"

namespace {
size_t allocations = 0;
}  // namespace

[[gnu::noinline]] void* operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace flowtier {
namespace {

class ForwarderTest : public testing::Test, Forwarder::Output {
 protected:
  void Forward(const Frame& frame, int port = 1) {
    std::ranges::copy(frame, buffer_.begin() + kPacketHeadroom);
    Arrival arrival({buffer_.data() + kPacketHeadroom, static_cast<uint32_t>(frame.size())},
                    TestPortId(port));
    forwarder_.Expect({arrival, arrival});
    forwarder_.Forward(arrival);
  }

  void Send(const Step& step, const Packet& /*packet*/, bool /*last*/) override {
    ++sent_;
    last_port_ = step.port;
  }

  Counters counters_;
  ForwarderContext context_{counters_};
  Forwarder forwarder_{0, context_, *this};
  std::array<uint8_t, 2048> buffer_;
  int sent_ = 0;
  PortId last_port_{};
};

TEST_F(ForwarderTest, ACachedPacketIsCountedWithoutAllocating) {
  forwarder_.SetPipeline(
      MakePipeline({"udp actions=mod_tp_dst:1,mod_vlan_vid:2,output:2,dec_ttl,output:3"}));
  const Frame frame = BuildFrame({});
  const size_t at_start = allocations;
  Forward(frame);
  const size_t after_miss = allocations;
  for (int i = 0; i < 99; ++i) Forward(frame);
  EXPECT_EQ(allocations, after_miss);
  EXPECT_GT(after_miss, at_start);

  EXPECT_EQ(sent_, 200);
  const auto flows = context_.inbox.Take();
  ASSERT_EQ(flows.size(), 1);
  EXPECT_EQ(flows[0]->Read(), (Counts{100, 100 * frame.size()}));
}

TEST_F(ForwarderTest, AFlowServesUntilItIsEvicted) {
  forwarder_.SetPipeline(MakePipeline({"actions=output:2"}));
  Forward(BuildFrame({}));
  forwarder_.SetPipeline(MakePipeline({"actions=output:3"}));
  Forward(BuildFrame({}));
  EXPECT_EQ(last_port_, TestPortId(2));
  forwarder_.Evict(context_.inbox.Take().at(0).get());
  Forward(BuildFrame({}));
  EXPECT_EQ(last_port_, TestPortId(3));
}

TEST_F(ForwarderTest, PacketsStillPassAndCountWhenTheControllerIsBehind) {
  Tables tables;
  RuleSpec spec = Spec("ip,nw_dst=0.0.0.0 actions=output:2");
  std::vector<RulePtr> rules;
  for (uint32_t i = 0; i < 66000; ++i) {
    spec.match.value.ipv4_dst = i;
    tables[0].Mutable().Insert(rules.emplace_back(MakeRule(spec)));
  }
  forwarder_.SetPipeline(PipelineOf(tables));
  Frame frame = BuildFrame({});
  for (uint32_t i = 0; i < rules.size(); ++i) {
    Store(&frame[30], i);
    Forward(frame);
  }
  EXPECT_EQ(sent_, rules.size());
  size_t credited = 0;
  for (const RulePtr& rule : rules) credited += rule->counts.Read().packets;
  EXPECT_GT(credited, 0);
  EXPECT_EQ(credited + context_.inbox.Take().size(), rules.size());
}

TEST(FlowCacheTest, PortsThatFloodItLeaveRoomForAnother) {
  FlowCache cache(9000);
  const auto mask = std::make_shared<FlowKey>(~FlowKey());
  std::vector<std::unique_ptr<CachedFlow>> flows;
  const auto flood = [&](uint16_t port) {
    Flow flow = {.mask = mask};
    flow.key.in_port = htons(port);
    for (; cache.HasRoom(PortId{port}); ++flow.key.ipv4_src) {
      flows.push_back(std::make_unique<CachedFlow>(std::make_shared<Flow>(flow), 0, 0));
      cache.Insert(flows.back().get());
    }
    return flow.key.ipv4_src;
  };
  EXPECT_EQ(flood(1), 8000);
  EXPECT_EQ(flood(2), 889);
  for (uint16_t port = 3; port < 10; ++port) EXPECT_EQ(flood(port), 256);
}

TEST_F(ForwarderTest, CountsWhatItCannotForward) {
  forwarder_.SetPipeline(MakePipeline({"actions=output:2"}));
  Forward(Frame(13));
  Forward(BuildFrame({}), 7);
  Forward(BuildFrame({.payload = std::string(1473, 'x')}));
  Forward(BuildFrame({.vlans = {{}}, .payload = std::string(1472, 'x')}));
  const DropCounts drops = context_.counters.Drops();
  EXPECT_EQ(drops[DropReason::kTruncated], 1);
  EXPECT_EQ(drops[DropReason::kUnknownIngress], 1);
  EXPECT_EQ(drops[DropReason::kTooBig], 1);
  EXPECT_EQ(sent_, 1);
}

}  // namespace
}  // namespace flowtier
