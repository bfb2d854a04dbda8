#include "datapath/packet/membership.h"

#include <gmock/gmock.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace flowtier {
namespace {

// As in "+239.1.2.3 -239.1.2.4 ", for a join and a leave.
std::string ChangesIn(absl::string_view hex, bool ipv6) {
  const std::string text = absl::HexStringToBytes(absl::StrReplaceAll(hex, {{" ", ""}}));
  const std::vector<uint8_t> bytes(text.begin(), text.end());
  std::string changes;
  for (const auto& [group, joins] : MembershipMessage::Read(bytes, ipv6).changes)
    absl::StrAppend(&changes, joins ? "+" : "-", group.Text(), " ");
  return changes;
}

TEST(Membership, OldVersionsNameOneGroup) {
  EXPECT_EQ(ChangesIn("12000000 ef010203", false), "+239.1.2.3 ");
  EXPECT_EQ(ChangesIn("16000000 ef010203", false), "+239.1.2.3 ");
  EXPECT_EQ(ChangesIn("17000000 ef010203", false), "-239.1.2.3 ");
  EXPECT_EQ(ChangesIn("11640000 ef010203", false), "");
  EXPECT_EQ(ChangesIn("83000000 00000000 ff0e0000000000000000000000000001", true), "+ff0e::1 ");
  EXPECT_EQ(ChangesIn("84000000 00000000 ff0e0000000000000000000000000001", true), "-ff0e::1 ");
}

TEST(Membership, AQueryForOneGroupIsNoQueriersRound) {
  using Bytes = std::vector<uint8_t>;
  EXPECT_EQ(MembershipMessage::Read(Bytes{0x11, 100, 0, 0, 0, 0, 0, 0}, false).kind,
            MembershipMessage::Kind::kQuery);
  EXPECT_EQ(MembershipMessage::Read(Bytes{0x11, 10, 0, 0, 239, 1, 2, 3}, false).kind,
            MembershipMessage::Kind::kOther);
}

TEST(Membership, OnlyARecordThatIncludesNoSourceLeaves) {
  EXPECT_EQ(ChangesIn("22000000 00000005"
                      "04000000 ef000001"
                      "03000000 ef000002"
                      "03010001 ef000003 0a000001 ffffffff"
                      "06000001 ef000004 0a000001"
                      "05000001 ef000005 0a000001",
                      false),
            "+239.0.0.1 -239.0.0.2 +239.0.0.3 +239.0.0.5 ");
  EXPECT_EQ(ChangesIn("8f000000 00000001 02000000 ff0e0000000000000000000000000001", true),
            "+ff0e::1 ");
}

TEST(Membership, WhatIsCutShortIsLeftOut) {
  EXPECT_EQ(ChangesIn("", false), "");
  EXPECT_EQ(ChangesIn("16000000 ef0102", false), "");
  EXPECT_EQ(ChangesIn("22000000 0000ffff 04000000 ef000001 04000002 ef000002 0a000001", false),
            "+239.0.0.1 ");
}

}  // namespace
}  // namespace flowtier
