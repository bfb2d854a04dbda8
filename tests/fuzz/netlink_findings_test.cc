// The malformed netlink replies that the fuzzer has found a fault with, and others of their kinds.

#include <gtest/gtest.h>
#include <linux/rtnetlink.h>

#include <climits>

#include "datapath/base/posix.h"
#include "offload/flower/requests.h"
#include "offload/netlink/link_monitor.h"
#include "tests/fuzz/fake_netlink.h"

namespace flowtier {
namespace {

template <typename Value>
std::string BytesOf(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string Message(uint16_t type, const std::string& payload) {
  const uint32_t length = sizeof(nlmsghdr) + payload.size();
  return BytesOf(nlmsghdr{.nlmsg_len = length, .nlmsg_type = type}) + payload;
}

const std::string kAck = Message(NLMSG_ERROR, BytesOf(0));

TEST(NetlinkFindingsTest, MessageThatClaimsOverTwoGigabytesIsTakenForALostAnswer) {
  TcSocket socket = TcSocket::Open().value();
  ScriptNetlinkReply(BytesOf(nlmsghdr{.nlmsg_len = 0x8000'0010, .nlmsg_type = RTM_NEWACTION}));
  const auto on_reply = [](size_t /*request*/, const nlmsghdr* /*reply*/) { ADD_FAILURE(); };
  EXPECT_EQ(socket.SendOne(GetCounterRequest(1), on_reply).error, ENOBUFS);
}

TEST(NetlinkFindingsTest, ErrorWithoutAnErrnoIsABadMessage) {
  TcSocket socket = TcSocket::Open().value();
  Links links = Links::Open().value();
  for (const std::string& payload : {std::string(), BytesOf(INT_MIN), BytesOf(1)}) {
    ScriptNetlinkReply(Message(NLMSG_ERROR, payload));
    EXPECT_EQ(socket.SendOne(GetCounterRequest(1)).error, EBADMSG);
    ScriptNetlinkReply(Message(NLMSG_ERROR, payload));
    EXPECT_EQ(links.Get(1).status(), SystemError("look the device up", EBADMSG));
  }
}

TEST(NetlinkFindingsTest, MessageWithoutItsHeaderIsAboutNoDevice) {
  Links links = Links::Open().value();
  for (const std::string& reply : {Message(RTM_NEWLINK, ""), std::string()}) {
    ScriptNetlinkReply(reply + kAck);
    EXPECT_EQ(links.Get(1).status(), SystemError("look the device up", EBADMSG));
  }
  const LinkMonitor monitor = LinkMonitor::Open().value();
  ScriptNetlinkReply(Message(RTM_DELLINK, BytesOf(ifinfomsg{.ifi_index = 7})));
  EXPECT_TRUE(monitor.Read().devices.contains({std::nullopt, 7}));
  ScriptNetlinkReply(Message(RTM_DELLINK, ""));
  EXPECT_FALSE(monitor.Read().devices.contains({std::nullopt, 7}));
}

}  // namespace
}  // namespace flowtier
