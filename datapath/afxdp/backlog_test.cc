#include "datapath/afxdp/backlog.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "datapath/translate/test_pipeline.h"

namespace flowtier {
namespace {

using ::testing::ElementsAre;

bool Add(Backlog& backlog, PortId port, uint16_t number) {
  Frame frame = BuildFrame({.dst_port = number});
  return backlog.Add(Arrival({frame.data(), static_cast<uint32_t>(frame.size())}, port));
}

TEST(BacklogTest, PortsTakeTurnsAndEachKeepsItsOrder) {
  Backlog backlog;
  for (const PortId port : {PortId{1}, PortId{2}}) backlog.Enlist(port);
  for (const uint16_t number : {11, 12, 13}) ASSERT_TRUE(Add(backlog, PortId{1}, number));
  ASSERT_TRUE(Add(backlog, PortId{2}, 21));
  std::vector<uint16_t> served;
  while (!backlog.Empty()) {
    backlog.TakeTurn([&](const Arrival& arrival) {
      served.push_back(ntohs(arrival.key.tp_dst));
      return false;
    });
  }
  EXPECT_THAT(served, ElementsAre(11, 21, 12, 13));
  EXPECT_FALSE(backlog.Has(PortId{1}));
}

TEST(BacklogTest, PortsThatHaveAllTheyMayLeaveRoomForAnother) {
  Backlog backlog;
  for (uint16_t port = 1; port <= 8; ++port) {
    backlog.Enlist(PortId{port});
    size_t added = 0;
    while (Add(backlog, PortId{port}, 1)) ASSERT_LT(++added, Backlog::kBytes / 64);
    EXPECT_GT(added, 64);
  }
}

}  // namespace
}  // namespace flowtier
