// The manual's table of what each tier runs, checked against a daemon that has all five.

#include <functional>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tests/system/harness/fixture.h"
#include "tests/system/harness/tunnel_fixture.h"

namespace flowtier {
namespace {

using Row = std::map<std::string, std::string>;  // Its cells, by tier.

// By their headings.
std::map<std::string, Row> ReadTable() {
  std::string text = ReadSource("docs/tiers.md");
  text.erase(0, text.find("| | `hw` |"));
  text.resize(text.find("\n\n"));
  std::vector<std::vector<std::string>> lines;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    lines.push_back(absl::StrSplit(absl::StrReplaceAll(line, {{"`", ""}}), '|'));
    for (std::string& cell : lines.back()) absl::StripAsciiWhitespace(&cell);
  }
  std::map<std::string, Row> rows;
  for (size_t line = 2; line < lines.size(); ++line) {
    for (size_t i = 2; i + 1 < lines[0].size(); ++i)
      rows[lines[line][1]][lines[0][i]] = lines[line][i];
  }
  return rows;
}

std::string Repeated(const std::string& action, int count) {
  std::string actions;
  for (int i = 1; i <= count; ++i) {
    absl::StrAppend(&actions, absl::StrReplaceAll(action, {{"$N", absl::StrCat(i)}}), ",");
  }
  return actions;
}

// Ports 1 and 2 are on the simulated NIC, and 3 and 4 are veths with the xdp hook.
const Placement kFiveTiers = {"AllTiers",
                              {"hw", "xdp", "tc-bpf", "tc"},
                              {v1::HOOK_TC, v1::HOOK_TC, v1::HOOK_XDP, v1::HOOK_XDP},
                              2,
                              true};

class TierTableTest : public StartedTest<kFiveTiers> {
 protected:
  static int Ingress(const std::string& tier) { return tier == "hw" ? 1 : 3; }

  // In `rules`, the first is pinned, and $OUT is a port that suits the tier.
  void Pin(const std::string& tier, const std::string& rules) const {
    SetRules(absl::StrCat("pin=", tier, ",",
                          absl::StrReplaceAll(rules, {{"$OUT", absl::StrCat(Ingress(tier) + 1)}})));
  }

  std::string TierFor(int ingress, const std::string& packet) const {
    return TierOf(Explain(absl::StrCat("in_port=", ingress, ",", packet)).flow());
  }

  bool Runs(const std::string& tier, const std::string& packet, const std::string& actions) const {
    Pin(tier, absl::StrCat(packet, " actions=", actions));
    return TierFor(Ingress(tier), packet) == tier;
  }

  // Checks the row whose heading starts so: the tiers with something in their cell run it.
  void Check(const std::string& heading,
             const std::function<bool(const std::string& tier, const std::string& cell)>& runs) {
    const auto row = table_.lower_bound(heading);
    ASSERT_TRUE(row != table_.end() && absl::StartsWith(row->first, heading)) << heading;
    ASSERT_EQ(row->second.size(), 5);
    for (const auto& [tier, cell] : row->second) {
      EXPECT_EQ(runs(tier, cell), !cell.empty()) << heading << " in " << tier;
    }
    table_.erase(row);
  }

  // Each sample is a packet and its actions.
  void Check(const std::string& heading, const std::map<std::string, std::string>& samples) {
    Check(heading, [&](const std::string& tier, const std::string& cell) {
      // It takes all samples to run it, and any one to contradict an empty cell.
      const auto runs = [&](const auto& sample) { return Runs(tier, sample.first, sample.second); };
      return cell.empty() ? std::ranges::any_of(samples, runs) : std::ranges::all_of(samples, runs);
    });
  }

  // A number in a cell is how often the tier can repeat the action.
  void CheckLimit(const std::string& heading, const std::string& action, const std::string& end) {
    Check(heading, [&](const std::string& tier, const std::string& cell) {
      const auto runs = [&](int count) { return Runs(tier, "udp", Repeated(action, count) + end); };
      int most = 0;
      return absl::SimpleAtoi(cell, &most) ? runs(most) && !runs(most + 1) : runs(1);
    });
  }

  std::map<std::string, Row> table_ = ReadTable();
};

TEST_F(TierTableTest, SaysWhatTheTiersRun) {
  AddHosts(4);
  for (int id = 1; id <= 5; ++id) {
    Write(Batch({Insert(ResourceOf(absl::StrCat("meter=", id, ",pktps,band=type=drop,rate=9")))}));
  }
  Check("Match fields", [&](const std::string& tier, const std::string& cell) {
    return Runs(tier, "dl_vlan=5,tcp6,ipv6_dst=fd00::1,tp_dst=80", "$OUT") &&
           Runs(tier, "icmp6,icmp_type=135,nd_target=fd00::1", "$OUT") == (cell == "all");
  });
  CheckLimit("Outputs", "output:$OUT", "");
  Check("Different edits", {{"udp", "mod_nw_tos:4,output:$OUT,mod_nw_tos:8,in_port"}});
  Check("Egress ports", [&](const std::string& tier, const std::string& cell) {
    const std::string other_kind = tier == "hw" ? "output:4" : "output:2";
    return Runs(tier, "udp", "$OUT") && Runs(tier, "udp", other_kind) == (cell == "all");
  });
  Check("drop, in_port", {{"udp", "drop"}, {"tcp", "in_port"}});
  Check("host", {{"udp", "host"}});
  Check("Rewriting Ethernet", {{"udp", "mod_dl_dst:02:00:00:00:00:09,mod_vlan_vid:5,$OUT"},
                               {"tcp", "mod_nw_dst:10.0.0.9,mod_tp_dst:9,$OUT"}});
  Check("Rewriting ARP", {{"arp,arp_op=1", "set_field:10.0.0.9->arp_spa,$OUT"}});
  Check("Rewriting ICMP", {{"icmp", "set_field:9->icmp_type,$OUT"}, {"sctp", "mod_tp_dst:9,$OUT"}});
  CheckLimit("Meters", "meter:$N", "$OUT");
  Write(Batch({Insert(
      ResourceOf("group_id=1,type=all,bucket=actions=meter:1,output:4,bucket=actions=output:2"))}));
  Check("Other meters", {{"udp", "controller"}, {"tcp", "group:1"}});

  Check("[ct]", [&](const std::string& tier, const std::string& cell) {
    const int in = Ingress(tier);
    Pin(tier, absl::StrCat("udp,in_port=", in, " actions=ct(commit,nat(src=10.0.0.9)),$OUT\n",
                           "udp,in_port=$OUT actions=ct(nat),output:", in));
    Must(api().FlushConnections({}));
    const FrameSpec reply = {
        .src = "10.0.0.2", .dst = "10.0.0.9", .src_port = 2000, .dst_port = 1000};
    const auto carries_request = [&] {
      const lab::TierPackets before = Packets();
      Exchange({{in, BuildFrame({})}}, 1);
      const bool carried = (Packets() - before).In(tier) > 0;
      Exchange({{in + 1, BuildFrame(reply)}}, 1);
      return carried;
    };
    bool while_short = false;
    for (int i = 0; i < 4; ++i) while_short |= carries_request();
    if (cell != "Heavy connections") return while_short;
    return !while_short && os::WaitFor(carries_request);
  });

  std::string blocklist = "priority=0 actions=output:4\n";
  for (int i = 0; i < 2048; ++i) {
    absl::StrAppend(&blocklist, "ip,nw_src=11.0.", i / 256, ".", i % 256, " actions=drop\n");
  }
  SetRules(blocklist);
  const lab::TierPackets before = Packets();
  Exchange({{1, BuildFrame({.src = "11.0.0.1"})}, {3, BuildFrame({.src = "11.0.0.2"})}}, 0);
  const lab::TierPackets first_packets = Packets() - before;
  Check("[Whole tables]", [&](const std::string& tier, const std::string& /*cell*/) {
    return first_packets.In(tier) > 0;
  });

  // The NIC's underlay is its uplink, and the other tiers' a veth.
  AddPort("nic4", {.number = 5});
  Ip(switch_ns(),
     {"link set nic4 mtu 1600 up", "link set nic4far up", "address add 198.51.100.1/24 dev nic4",
      "neighbour add 198.51.100.2 lladdr 02:00:00:00:00:05 dev nic4",
      "address add 192.0.2.1/24 dev " + host(4).port(),
      "neighbour add 192.0.2.2 lladdr 02:00:00:00:00:04 dev " + host(4).port()});
  Check("[Tunnels]", [&](const std::string& tier, const std::string& cell) {
    const std::map<std::string, std::string> types = {
        {"VXLAN", "vxlan"}, {"Geneve", "geneve"}, {"GRE", "gre"}};
    return std::ranges::all_of(types, [&](const auto& type) {
      Write(Batch(
          {Upsert(TunnelOf("t", {type.second, tier == "hw" ? "198.51.100.2" : "192.0.2.2"}))}));
      return Runs(tier, "udp", "output:9") ==
             (cell == "yes" || absl::StrContains(cell, type.first));
    });
  });
  EXPECT_THAT(table_, testing::IsEmpty()) << "these rows are not checked";
}

}  // namespace
}  // namespace flowtier
