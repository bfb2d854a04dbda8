#include "datapath/model/field.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace flowtier {
namespace {

// Stored rules and exports hold these numbers. Add to the end of the list, and change nothing.
TEST(FieldTable, ApiNumbersAreTheReleasedOnes) {
  const std::vector<absl::string_view> names = absl::StrSplit(
      "in_port dl_src dl_dst dl_type vlan_tci vlan_vid vlan_pcp arp_op arp_spa arp_tpa "
      "arp_sha arp_tha nw_src nw_dst ipv6_src ipv6_dst nw_proto ip_dscp nw_ecn nw_ttl "
      "nw_frag tcp_src tcp_dst tcp_flags udp_src udp_dst sctp_src sctp_dst tp_src tp_dst "
      "icmp_type icmp_code icmpv6_type icmpv6_code nd_target nd_sll nd_tll ct_state ct_zone "
      "ct_mark ct_label conj_id dp_hash metadata reg0 reg1 reg2 reg3 reg4 reg5 "
      "reg6 reg7 reg8 reg9 reg10 reg11 reg12 reg13 reg14 reg15 "
      "xreg0 xreg1 xreg2 xreg3 xreg4 xreg5 xreg6 xreg7 xxreg0 xxreg1 "
      "xxreg2 xxreg3 tun_id tun_src tun_dst tun_ipv6_src tun_ipv6_dst pkt_mark ipv6_label "
      "ct_nw_src ct_nw_dst ct_ipv6_src ct_ipv6_dst ct_nw_proto ct_tp_src ct_tp_dst tun_metadata0",
      ' ');
  ASSERT_EQ(names.size(), AllFields().size());
  for (int number = 1; const absl::string_view name : names) {
    ASSERT_NE(FindField(name), nullptr) << name;
    EXPECT_EQ(FindField(name)->api_number, number) << name;
    EXPECT_EQ(FindFieldByApiNumber(number++), FindField(name)) << name;
  }
  for (const int number : {-1, 0, static_cast<int>(names.size()) + 1})
    EXPECT_EQ(FindFieldByApiNumber(number), nullptr) << number;
}

// The notes of flows that a new daemon takes over hold whole keys.
TEST(FieldTable, TheFlowKeyIsLaidOutAsReleased) {
  EXPECT_EQ(sizeof(FlowKey), 80);
  for (const auto& [name, offset] : std::map<std::string, int>{{"in_port", 0},
                                                               {"dl_type", 2},
                                                               {"vlan_tci", 4},
                                                               {"dl_dst", 8},
                                                               {"dl_src", 14},
                                                               {"tcp_flags", 20},
                                                               {"nw_src", 24},
                                                               {"nw_dst", 28},
                                                               {"nw_proto", 32},
                                                               {"ip_dscp", 33},
                                                               {"nw_ttl", 34},
                                                               {"nw_frag", 35},
                                                               {"tp_src", 36},
                                                               {"tp_dst", 38},
                                                               {"ipv6_src", 40},
                                                               {"ipv6_dst", 56}}) {
    EXPECT_EQ(FindField(name)->offset, offset) << name;
  }
}

TEST(FieldTable, NamesAndOxmIdsEachBelongToOneField) {
  std::set<std::tuple<uint16_t, uint32_t, uint8_t>> ids;
  for (const FieldInfo& field : AllFields()) {
    for (const absl::string_view name : field.Names()) EXPECT_EQ(FindField(name), &field) << name;
    for (const auto& [name, oxm_class, number] : field.oxm_ids) {
      if (name.empty()) continue;
      EXPECT_TRUE(ids.emplace(oxm_class.number, oxm_class.experimenter, number).second) << name;
    }
  }
}

TEST(FieldTable, MetadataFieldsShareNoBitsButForRunsOfRegisters) {
  MetadataKey taken;
  for (const FieldInfo& field : MetadataFields()) {
    EXPECT_EQ(field.Get(taken), field.IsRunOfRegisters() ? field.AllOnes() : 0) << field.name;
    const int before = taken.CountBits();
    field.Set(taken, field.AllOnes());
    EXPECT_EQ(taken.CountBits() - before, field.IsRunOfRegisters() ? 0 : field.bits) << field.name;
  }
}

// The cells of the manual's table of fields, by each field that a row is for.
std::map<std::string, std::vector<std::string>> ManualRows() {
  std::map<std::string, std::vector<std::string>> rows;
  std::ifstream manual("docs/rules.md");
  std::string line;
  while (std::getline(manual, line) && !absl::StartsWith(line, "| Field |")) continue;
  std::getline(manual, line);
  while (std::getline(manual, line) && !line.empty()) {
    std::erase(line, '`');
    if (const size_t escaped = line.find("\\|"); escaped != std::string::npos)
      line.erase(escaped, 2);
    std::vector<std::string> cells = absl::StrSplit(line.substr(1), '|');
    for (std::string& cell : cells) absl::StripAsciiWhitespace(&cell);

    std::vector<std::string> names = absl::StrSplit(cells[0], ", ");
    if (const std::vector<std::string> ends = absl::StrSplit(cells[0], " to "); ends.size() == 2) {
      const std::string stem = ends[0].substr(0, ends[0].size() - 1);
      names = {ends[0]};
      while (names.back() != ends[1] && names.size() < AllFields().size())
        names.push_back(absl::StrCat(stem, names.size()));
    }
    for (const std::string& name : names) rows[name] = cells;
  }
  return rows;
}

TEST(FieldTable, TheManualAgrees) {
  enum Column : uint8_t { kField, kAlso, kValue, kNeeds, kMask, kSet };
  auto rows = ManualRows();
  rows.erase("dl_vlan");  // Rule text's name for a part of vlan_tci.
  for (const FieldInfo& field : AllFields()) {
    SCOPED_TRACE(field.name);
    const auto row = rows.extract(field.name);
    ASSERT_FALSE(row.empty()) << "docs/rules.md has no row for it";
    const std::vector<std::string>& cells = row.mapped();
    for (const absl::string_view alias : absl::StrSplit(field.aliases, ' '))
      EXPECT_THAT(cells[kAlso], testing::HasSubstr(std::string(alias)));
    EXPECT_EQ(cells[kNeeds].empty(), field.prerequisite == Prerequisite::kNone);
    EXPECT_EQ(cells[kMask], field.maskable ? "yes" : "");
    const char* writable = field.category == Category::kConnection ? "in exec" : "yes";
    EXPECT_EQ(cells[kSet], field.writable ? writable : "");
  }
  EXPECT_THAT(rows, testing::IsEmpty()) << "the manual has fields that do not exist";
}

}  // namespace
}  // namespace flowtier
