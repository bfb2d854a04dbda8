#include "tests/system/comparison/random_rule.h"

#include <array>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/system/comparison/scenario.h"

namespace flowtier {
namespace {

using absl::StrCat;

constexpr std::array kMacMasks = {"", "", "/01:00:00:00:00:00", "/ff:ff:ff:00:00:00",
                                  "/00:00:00:00:01:03"};
constexpr std::array kIpv4Masks = {"", "", "/8", "/9", "/24", "/31", "/0.255.0.3"};
constexpr std::array kIpv6Masks = {"", "", "/16", "/64", "/65", "/127", "/ff00::3"};
constexpr std::array kPortMasks = {"", "", "/0xfffe", "/0xff00", "/0x8011"};
constexpr std::array kLabelMasks = {"", "/0xf0000", "/0x80003"};

// Open vSwitch refuses to set a value that has bits outside its mask.
constexpr std::array kMacParts = {"02:12:34:00:00:00/ff:ff:ff:00:00:00",
                                  "00:00:00:00:01:02/00:00:00:00:01:03"};
constexpr std::array kIpv4Parts = {"10.128.0.0/9", "10.0.1.0/24", "0.129.0.1/0.255.0.3"};
constexpr std::array kIpv6Parts = {"2001::/16", "fd00::8000:0:0:0/65", "fd00::2/ff00::3"};
constexpr std::array kPortParts = {"0/0xff00", "80/0xfffe", "0x8001/0x8011"};
constexpr std::array kLabelParts = {"0/0xf0000", "0x80001/0x80003"};

constexpr int kTagged = 0x1000;
constexpr int kUnknownTags = -1;

// Open vSwitch refuses an action unless the rule itself guarantees the header that it acts on. So
// this keeps track of what the match, and the actions so far, have made certain.
//
// No expression rolls the dice twice, since the order of the rolls would be the compiler's choice.
class RuleWriter {
 public:
  explicit RuleWriter(Dice& dice) : dice_(dice) {}

  void Match(const Arrival& target) {
    const FrameSpec& spec = target.spec;
    MaybeMatch(25, "in_port", target.port);
    MaybeMatch(12, "dl_src", Masked(spec.eth_src, kMacMasks));
    MaybeMatch(12, "eth_dst", Masked(spec.eth_dst, kMacMasks));
    if (dice_.Percent(spec.vlans.empty() ? 20 : 60)) MatchVlan(spec);
    if (dice_.Percent(12)) return;
    if (spec.eth_type) {
      match_.push_back(StrCat("dl_type=", *spec.eth_type));
    } else if (spec.arp) {
      MatchArp(spec);
    } else {
      MatchIp(spec);
    }
  }

  void Act(std::optional<int> next_table) {
    const int outputs = next_table ? dice_.Pick({0, 0, 0, 0, 0, 0, 0, 1})
                                   : dice_.Pick({0, 1, 1, 1, 1, 1, 1, 1, 2, 3});
    for (int i = 0; i < outputs; ++i) {
      Edits();
      Output();
    }
    if (next_table) {
      Edits();
      Add("goto_table:", *next_table);
    }
  }

  void MatchRegisters() {
    MaybeMatch(25, dice_.Pick({"reg0", "reg1", "metadata"}),
               dice_.Pick({"0", "1", "2", "0/1", "2/2"}));
    MaybeMatch(5, "xreg1", "0/0x100000001");
    MaybeMatch(15, "pkt_mark", dice_.Pick({"0", "1", "0/1", "1/1", "2/2"}));
  }

  void Serve(const std::vector<int>& later, bool first_bridge, bool nested = false) {
    for (int left = dice_.Between(1, 4); left > 0; --left) {
      const int roll = dice_.Between(1, 100);
      if (roll <= 18) {
        Edits();
      } else if (roll <= 38) {
        SetRegister();
      } else if (roll <= 50 && !nested) {
        RuleWriter inner = *this;
        inner.actions_.clear();
        inner.Edits();
        inner.Serve(later, first_bridge, true);
        Add("clone(", absl::StrJoin(inner.actions_, ","), ")");
      } else if (roll <= 75 && !later.empty()) {
        const char* port = dice_.Pick({"", "", "", "2"});
        Add("resubmit(", port, ",", dice_.Pick(later), ")");
        tags_ = kUnknownTags;
      } else if (!first_bridge) {
        Add(dice_.Pick({"output:1", "output:2", "in_port"}));
      } else if (roll <= 85) {
        Add(dice_.Pick({"group:1", "group:2", "group:3", "output:reg0[]", "output:reg1[0..1]"}));
      } else {
        Output();
      }
    }
  }

  std::string MatchText() const { return absl::StrJoin(match_, ","); }
  size_t terms() const { return match_.size(); }

  std::string Text() const {
    return StrCat(absl::StrJoin(match_, ","),
                  " actions=", actions_.empty() ? "drop" : absl::StrJoin(actions_, ","));
  }

 private:
  enum class Network : uint8_t { kUnknown, kArp, kIpv4, kIpv6 };

  std::string Masked(const absl::AlphaNum& value, const auto& masks) {
    return StrCat(value, dice_.Pick(masks));
  }

  std::string WholeOrPart(const auto& wholes, const auto& parts) {
    return dice_.Percent(50) ? StrCat(dice_.Pick(wholes)) : dice_.Pick(parts);
  }

  void MaybeMatch(int chance, absl::string_view field, const absl::AlphaNum& value) {
    if (dice_.Percent(chance)) match_.push_back(StrCat(field, "=", value));
  }

  void MatchVlan(const FrameSpec& spec) {
    if (spec.vlans.empty()) {
      match_.push_back(dice_.Pick({"dl_vlan=0xffff", "vlan_tci=0", "vlan_tci=0/0x1000"}));
      return;
    }
    const int tci = spec.vlans[0].tci | kTagged;
    const int mask = dice_.Pick({0xffff, 0x1000, 0x1000, 0xf000, 0x1101});
    match_.push_back(dice_.Pick({
        StrCat("dl_vlan=", tci & 0xfff),
        StrCat("dl_vlan_pcp=", tci >> 13),
        StrCat("vlan_vid=", tci & 0x1fff),
        StrCat("vlan_tci=", tci & mask, "/", mask),
    }));
    tags_ = 1;
  }

  void MatchArp(const FrameSpec& spec) {
    network_ = Network::kArp;
    match_.emplace_back("arp");
    MaybeMatch(30, "arp_op", *spec.arp);
    MaybeMatch(25, "arp_spa", Masked(spec.src, kIpv4Masks));
    MaybeMatch(25, "arp_tpa", Masked(spec.dst, kIpv4Masks));
    MaybeMatch(20, "arp_sha", Masked(spec.eth_src, kMacMasks));
    MaybeMatch(20, "arp_tha", Masked(spec.eth_dst, kMacMasks));
  }

  void MatchIp(const FrameSpec& spec) {
    const bool ipv6 = absl::StrContains(spec.src, ':');
    network_ = ipv6 ? Network::kIpv6 : Network::kIpv4;
    match_.emplace_back(ipv6 ? "ipv6" : "ip");
    const auto& masks = ipv6 ? kIpv6Masks : kIpv4Masks;
    MaybeMatch(20, ipv6 ? "ipv6_src" : "nw_src", Masked(spec.src, masks));
    MaybeMatch(30, ipv6 ? "ipv6_dst" : "ip_dst", Masked(spec.dst, masks));
    if (dice_.Percent(50)) {
      MaybeMatch(10, "ip_dscp", spec.tos >> 2);
    } else {
      MaybeMatch(10, "nw_tos", spec.tos & 0xfc);
    }
    // Seldom, since it keeps the flows of other IPv6 packets out of flower too.
    if (ipv6) MaybeMatch(5, "ipv6_label", Masked(spec.flow_label, kLabelMasks));
    MaybeMatch(8, "nw_ecn", spec.tos & 3);
    MaybeMatch(8, "nw_ttl", spec.ttl);
    constexpr const char* kFragmentWords[][2] = {
        {"no", "not_later"}, {"first", "yes"}, {"later", "yes"}};
    MaybeMatch(spec.fragment == Fragment::kNo ? 8 : 40, "ip_frag",
               dice_.Pick(kFragmentWords[static_cast<int>(spec.fragment)]));
    if (dice_.Percent(70)) MatchTransport(spec);
  }

  void MatchTransport(const FrameSpec& spec) {
    proto_ = spec.proto;
    match_.push_back(StrCat("nw_proto=", proto_));
    if (spec.fragment == Fragment::kLater) {
      // Open vSwitch refuses transport fields in a rule that is only for later fragments.
      proto_ = 0;
    } else if (IsIcmp()) {
      MaybeMatch(40, StrCat(ProtocolName(), "_type"), spec.src_port);
      MaybeMatch(25, StrCat(ProtocolName(), "_code"), spec.dst_port);
    } else if (HasPorts()) {
      MaybeMatch(20, StrCat(ProtocolName(), "_src"), Masked(spec.src_port, kPortMasks));
      MaybeMatch(35, "tp_dst", Masked(spec.dst_port, kPortMasks));
    }
    if (proto_ == IPPROTO_TCP) {
      const int mask = dice_.Pick({0x002, 0x012, 0x005, 0xfff});
      MaybeMatch(30, "tcp_flags", StrCat(spec.tcp_flags & mask, "/", mask));
    }
  }

  bool IsIcmp() const { return proto_ == IPPROTO_ICMP || proto_ == IPPROTO_ICMPV6; }
  bool HasPorts() const {
    return proto_ == IPPROTO_TCP || proto_ == IPPROTO_UDP || proto_ == IPPROTO_SCTP;
  }

  const char* ProtocolName() const {
    if (IsIcmp()) return proto_ == IPPROTO_ICMP ? "icmp" : "icmpv6";
    return proto_ == IPPROTO_TCP ? "tcp" : proto_ == IPPROTO_UDP ? "udp" : "sctp";
  }

  void Add(const auto&... parts) { actions_.push_back(StrCat(parts...)); }

  void Set(const absl::AlphaNum& value, std::initializer_list<std::string> fields) {
    Add("set_field:", value, "->", dice_.Pick(fields));
  }

  void Modify(const absl::AlphaNum& value, std::initializer_list<const char*> fields) {
    Add("mod_", dice_.Pick(fields), ":", value);
  }

  void Output() {
    if (dice_.Percent(80)) {
      Add("output:", dice_.Between(1, kScenarioPorts));
    } else {
      Add(dice_.Pick({"in_port", "in_port", "in_port", "flood", "all", "controller", "output:9"}));
    }
  }

  void Edits() {
    for (int left = dice_.Pick({0, 1, 1, 2, 3}); left > 0; --left) {
      const int roll = dice_.Between(1, 100);
      if (roll <= 2) {
        Set(dice_.Between(1, kScenarioPorts), {"in_port"});
      } else if (roll <= 25) {
        EditVlan();
      } else if (roll <= 40 || network_ == Network::kUnknown) {
        EditEthernet();
      } else if (network_ == Network::kArp) {
        EditArp();
      } else if (roll <= 65 && (IsIcmp() || HasPorts())) {
        EditTransport();
      } else {
        EditIp();
      }
    }
  }

  void SetRegister() {
    if (dice_.Percent(50)) {
      const int value = dice_.Between(0, 3);
      return Add("load:", value, "->",
                 dice_.Pick({"reg0[]", "reg1[]", "metadata[]", "reg2[0..1]", "xxreg0[95..96]",
                             "pkt_mark[]", "pkt_mark[0..1]"}));
    }
    std::vector<const char*> moves = {
        "in_port[]->reg0[0..15]",       "eth_src[0..1]->reg1[0..1]",
        "eth_src[]->eth_dst[]",         "reg0[0..7]->eth_src[8..15]",
        "reg1[]->metadata[0..31]",      "pkt_mark[0..7]->eth_dst[0..7]",
        "eth_src[0..1]->pkt_mark[0..1]"};
    if (network_ == Network::kIpv4)
      moves.insert(moves.end(), {"ip_src[]->ip_dst[]", "ip_dst[0..1]->reg0[0..1]"});
    if (network_ == Network::kIpv6)
      moves.insert(moves.end(),
                   {"ipv6_src[0..63]->ipv6_dst[64..127]", "ipv6_label[0..1]->reg0[0..1]"});
    if (network_ == Network::kArp) moves.push_back("arp_sha[]->arp_tha[]");
    Add("move:", dice_.Pick(moves));
  }

  void EditEthernet() {
    if (dice_.Percent(50)) return Modify(dice_.Pick(pool::kMacs), {"dl_src", "dl_dst"});
    Set(WholeOrPart(pool::kMacs, kMacParts), {"eth_src", "eth_dst"});
  }

  void EditVlan() {
    if (tags_ == kUnknownTags) return;
    if (tags_ == 0 || (tags_ == 1 && dice_.Percent(20))) {
      Add("push_vlan:", dice_.Pick(pool::kVlanTypes));
      ++tags_;
      if (dice_.Percent(20)) return;
    } else if (dice_.Percent(55)) {
      Add(dice_.Pick({"pop_vlan", "strip_vlan"}));
      --tags_;
      return;
    }
    switch (dice_.Between(1, 4)) {
      case 1:
        return Modify(dice_.Pick(pool::kVlanIds), {"vlan_vid"});
      case 2:
        return Modify(dice_.Pick(pool::kVlanPriorities), {"vlan_pcp"});
      case 3:
        return Set(dice_.Pick(pool::kVlanPriorities), {"vlan_pcp"});
      default:
        return Set(dice_.Pick(pool::kVlanIds) | kTagged, {"vlan_vid", "vlan_tci"});
    }
  }

  void EditArp() {
    switch (dice_.Between(1, 3)) {
      case 1:
        return Set(dice_.Pick(pool::kArpOperations), {"arp_op"});
      case 2:
        return Set(WholeOrPart(pool::kIpv4, kIpv4Parts), {"arp_spa", "arp_tpa"});
      default:
        return Set(WholeOrPart(pool::kMacs, kMacParts), {"arp_sha", "arp_tha"});
    }
  }

  void EditIp() {
    if (network_ == Network::kIpv6 && dice_.Percent(20))
      return Set(WholeOrPart(pool::kFlowLabels, kLabelParts), {"ipv6_label"});
    switch (dice_.Between(1, 12)) {
      case 1:
        return Modify(dice_.Pick(pool::kDscps) << 2, {"nw_tos"});
      case 2:
        return Set(dice_.Pick(pool::kDscps), {"ip_dscp"});
      case 3:
        return Modify(dice_.Between(0, 3), {"nw_ecn"});
      case 4:
        return Modify(dice_.Pick(pool::kTtls), {"nw_ttl"});
      case 5:
      case 6:
      case 7:
        return Add("dec_ttl");
      default:
        return EditAddress();
    }
  }

  void EditAddress() {
    if (network_ == Network::kIpv6) {
      Set(WholeOrPart(pool::kIpv6, kIpv6Parts), {"ipv6_src", "ipv6_dst"});
    } else if (dice_.Percent(50)) {
      Set(WholeOrPart(pool::kIpv4, kIpv4Parts), {"ip_src", "nw_dst"});
    } else {
      Modify(dice_.Pick(pool::kIpv4), {"nw_src", "nw_dst"});
    }
  }

  void EditTransport() {
    const std::string name = ProtocolName();
    if (IsIcmp()) {
      if (dice_.Percent(50)) return Set(dice_.Pick(pool::kIcmpTypes), {name + "_type"});
      return Set(dice_.Pick(pool::kIcmpCodes), {name + "_code"});
    }
    if (dice_.Percent(50)) return Modify(dice_.Pick(pool::kPorts), {"tp_src", "tp_dst"});
    Set(WholeOrPart(pool::kPorts, kPortParts), {name + "_src", name + "_dst"});
  }

  Dice& dice_;
  std::vector<std::string> match_;
  std::vector<std::string> actions_;
  int tags_ = 0;  // At least.
  Network network_ = Network::kUnknown;
  int proto_ = 0;
};

}  // namespace

std::string RandomServiceRule(Dice& dice, const Arrival* target, const std::vector<int>& later,
                              bool first_bridge) {
  RuleWriter writer(dice);
  if (target != nullptr) {
    writer.Match(*target);
    writer.MatchRegisters();
  }
  writer.Serve(later, first_bridge);
  return writer.Text();
}

std::string RandomMatch(Dice& dice, const Arrival& target) {
  RuleWriter writer(dice);
  while (writer.terms() == 0) writer.Match(target);
  return writer.MatchText();
}

std::string RandomRule(Dice& dice, const Arrival* target, std::optional<int> next_table) {
  while (true) {
    RuleWriter writer(dice);
    if (target != nullptr) {
      writer.Match(*target);
      if (writer.terms() < 2) continue;  // It would hide most of the rules below it.
    }
    writer.Act(next_table);
    return writer.Text();
  }
}

}  // namespace flowtier
