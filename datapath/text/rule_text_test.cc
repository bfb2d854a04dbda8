#include "datapath/text/rule_text.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "datapath/text/random_rule.h"

namespace flowtier {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Cases = std::initializer_list<std::pair<const char*, const char*>>;

PortNames Ports() {
  return {{"vm1", PortNumber{7}},
          {"a,b#(c", PortNumber{8}},
          {"flood", PortNumber{9}},
          {"5", PortNumber{10}}};
}

// The text as it is printed again, or the error.
std::string Reprint(const std::string& text, std::string (*print)(const RuleSpec&)) {
  const absl::StatusOr<RuleSpec> rule = ParseRule(text, Ports());
  if (rule.ok()) return print(*rule);
  EXPECT_TRUE(absl::IsInvalidArgument(rule.status())) << text;
  return absl::StrCat("error: ", rule.status().message());
}
std::string MatchOf(const std::string& match) {
  return Reprint(match + " actions=drop",
                 [](const RuleSpec& rule) { return FormatMatch(rule.match); });
}
std::string ActionsOf(const std::string& actions) {
  return Reprint("tcp actions=" + actions,
                 [](const RuleSpec& rule) { return FormatActions(rule.actions); });
}
std::string RuleOf(const std::string& text) {
  return Reprint(text, [](const RuleSpec& rule) { return FormatRule(rule); });
}

TEST(RuleText, GivesEachPartItsValue) {
  const absl::StatusOr<RuleSpec> rule = ParseRule(
      "table=1,priority=5,cookie=0xab,idle_timeout=3,hard_timeout=4,pin=tc-bpf,in_port=vm1,udp,"
      "dl_src=02:00:00:00:0a:0b,nw_dst=10.1.2.3/16,tp_dst=53 actions=mod_vlan_vid:9,output:2",
      Ports());
  ASSERT_TRUE(rule.ok()) << rule.status();
  const FieldBits terms[] = {
      {Field::kInPort, 7, 0xffff},       {Field::kEthSrc, 0x020000000a0b, 0xffffffffffff},
      {Field::kEthType, 0x0800, 0xffff}, {Field::kIpv4Dst, 0x0a010000, 0xffff0000},
      {Field::kIpProto, 17, 0xff},       {Field::kUdpDst, 53, 0xffff},
  };
  EXPECT_EQ(*rule, (RuleSpec{.match = *Match::FromTerms(terms),
                             .actions = {action::SetField{{Field::kVlanTci, 0x1009, 0x1fff}},
                                         action::Output{PortNumber{2}}},
                             .cookie = 0xab,
                             .priority = 5,
                             .idle_timeout = 3,
                             .hard_timeout = 4,
                             .table = 1,
                             .pin = TierKind::kTcBpf}));
  EXPECT_EQ(FormatRule(*rule, "n_packets=1, n_bytes=60"),
            "cookie=0xab, table=1, n_packets=1, n_bytes=60, idle_timeout=3, hard_timeout=4, "
            "pin=tc-bpf, priority=5,udp,in_port=7,dl_src=02:00:00:00:0a:0b,nw_dst=10.1.0.0/16,"
            "tp_dst=53 actions=mod_vlan_vid:9,output:2");
  EXPECT_EQ(RuleOf("actions="), "table=0, priority=32768 actions=drop");
}

TEST(RuleText, ReadsMatchesAsOpenVswitchDoes) {
  for (const auto& [text, printed] : Cases{
           {"eth", ""},
           {"ipv4,nw_dst=*", "ip"},
           {"dl_type=0x86dd,nw_proto=132", "sctp6"},
           {"ip,nw_proto=58", "ip,nw_proto=58"},
           {"TCP\tTP_DST = 0X1F", "tcp,tp_dst=31"},
           {"tp_dst:010,tcp,tp_src(1)", "tcp,tp_src=1,tp_dst=8"},
           {"udp6,OXM_OF_UDP_DST=0x1234/0xff00", "udp6,tp_dst=0x1200/0xff00"},
           {"in_port=LOCAL", "in_port=LOCAL"},
           {"in_port=\"a,b#(c\"", "in_port=8"},
           {"in_port=5", "in_port=5"},
           {"in_port=\"5\"", "in_port=10"},
           {"eth_dst=1:2:3:4:5:F/1:0:0:0:0:0", "dl_dst=01:00:00:00:00:00/01:00:00:00:00:00"},
           {"dl_vlan=5,dl_vlan_pcp=3", "dl_vlan=5,dl_vlan_pcp=3"},
           {"dl_vlan=0xffff", "vlan_tci=0x0000"},
           {"vlan_vid=0", "vlan_tci=0x0000/0x1fff"},
           {"vlan_vid=0x1005", "dl_vlan=5"},
           {"vlan_vid=0x1000/0x1000", "vlan_tci=0x1000/0x1000"},
           {"vlan_pcp=3", "dl_vlan_pcp=3"},
           {"ip,ip_src=010.0.0.9/255.255.255.0", "ip,nw_src=10.0.0.0/24"},
           {"ip,nw_src=1.2.3.4/255.0.255.0,nw_dst=1.2.3.4/0", "ip,nw_src=1.0.3.0/255.0.255.0"},
           {"ipv6,ipv6_dst=FD00::1/ffff::", "ipv6,ipv6_dst=fd00::/16"},
           {"ip,ip_dscp=2,ip_ecn=1", "ip,nw_tos=8,nw_ecn=1"},
           {"ip,ip_frag=not_later", "ip,nw_frag=not_later"},
           {"nw_proto=2,nw_src=1.2.3.4,rarp", "rarp,arp_op=2,arp_spa=1.2.3.4"},
           {"icmp,tp_src=3,tp_dst=1", "icmp,icmp_type=3,icmp_code=1"},
           {"icmp6,icmp_type=135,icmpv6_code=0", "icmp6,icmp_type=135,icmp_code=0"},
           {"tcp,tcp_flags=0x2/0x12", "tcp,tcp_flags=+syn-ack"},
           {"tcp,tcp_flags=0x12", "tcp,tcp_flags=syn|ack"},
           {"tcp,tcp_flags=-[200]+FIN", "tcp,tcp_flags=+fin-[200]"},
           {"ct_tp_dst=80,ct_nw_proto=6,ct_nw_src=10.0.0.9/24,ct_state=+est,ip",
            "ip,ct_state=+est,ct_nw_src=10.0.0.0/24,ct_nw_proto=6,ct_tp_dst=80"},
           {"ipv6,NXM_NX_CT_IPV6_DST=fd00::1/16,ct_tp_src=0x100/0xff00",
            "ipv6,ct_ipv6_dst=fd00::/16,ct_tp_src=0x100/0xff00"},
       }) {
    EXPECT_EQ(MatchOf(text), printed) << text;
  }
}

TEST(RuleText, ReadsActionsAsOpenVswitchDoes) {
  for (const auto& [text, printed] : Cases{
           {" DROP", "drop"},
           {"1 output=2,output(3),vm1,output:vm1", "output:1,output:2,output:3,output:7,output:7"},
           {"flood,\"flood\",output:all,65528,local,host", "FLOOD,output:9,ALL,IN_PORT,LOCAL,host"},
           {"controller,output:CONTROLLER,CONTROLLER:128",
            "CONTROLLER:65535,CONTROLLER:65535,CONTROLLER:128"},
           {"controller(userdata=01Ff.02, id=3,reason=no_match,max_len=5)",
            "controller(reason=no_match,max_len=5,id=3,userdata=01.ff.02)"},
           {"controller(pause),controller(pause,userdata=01)",
            "controller(pause),controller(userdata=01,pause)"},
           {"move:NXM_NX_CT_TP_DST[]->NXM_NX_REG0[0..15]", "move:ct_tp_dst[]->reg0[0..15]"},
           {"dec_ttl(),strip_vlan,goto_table:254", "dec_ttl,pop_vlan,goto_table:254"},
           {"set_vlan_vid:5,set_vlan_pcp:3,set_nw_ttl:9",
            "mod_vlan_vid:5,mod_vlan_pcp:3,mod_nw_ttl:9"},
           {"push_vlan:0x88a8,set_field:4101->vlan_vid",
            "push_vlan:0x88a8,set_field:4101->vlan_vid"},
           {"set_field:8->nw_tos,mod_nw_tos:8", "set_field:2->ip_dscp,mod_nw_tos:8"},
           {"set_field:1.2.3.4/24->ip_dst", "set_field:1.2.3.0/24->nw_dst"},
           {"set_field:vm1->in_port", "set_field:7->in_port"},
           {"set_field_if_present:::1->ipv6_src", "set_field_if_present:::1->ipv6_src"},
           {"load:0xa000001->NXM_OF_IP_SRC[]", "set_field:10.0.0.1->nw_src"},
           {"load:0x5->NXM_OF_VLAN_TCI[0..11]", "set_field:0x0005/0x0fff->vlan_tci"},
           {"load:1->NXM_NX_IP_TTL[7]", "set_field:0x80/0x80->nw_ttl"},
           {"load:2->NXM_OF_IP_TOS[2..7],load:8->NXM_OF_IP_TOS[]",
            "set_field:2->ip_dscp,set_field:2->ip_dscp"},
           {"mod_vlan_vid:1,load:5->OXM_OF_VLAN_VID[]",
            "mod_vlan_vid:1,set_field:0x5/0xfff->vlan_vid"},
       }) {
    EXPECT_EQ(ActionsOf(text), printed) << text;
  }
  EXPECT_THAT(RuleOf("ipv6 actions=load:0x1000000000000->NXM_NX_IPV6_SRC[64..127]"),
              HasSubstr("actions=set_field:1::/64->ipv6_src"));
}

TEST(RuleText, NamesTheFaultInAMatch) {
  for (const auto& [text, error] : Cases{
           {"tp_dst=80", "'tp_dst=80': tp_dst needs tcp, udp or sctp"},
           {"udp,tcp_dst=80", "'tcp_dst=80': tcp_dst needs tcp"},
           {"ipv6,nw_src=1.2.3.4", "nw_src needs ip "},
           {"tcp,ip_frag=later,tp_dst=80", "a later fragment has no tp_dst"},
           {"tcp,udp", "'udp': nw_proto contradicts"},
           {"priority=1,priority=2", "'priority=2': it contradicts"},
           {"ip,nw_dst=10.0.0.256", "'10.0.0.256' is not an IPv4 address"},
           {"ip,nw_dst=10.0.0", "is not an IPv4 address"},
           {"ip,nw_dst=10.0.0.0/33", "'33' is out of range: the largest is 32"},
           {"ip,nw_dst=10.0.0.0/", "is not an IPv4 address"},
           {"ipv6,ipv6_dst=1::2::3", "is not an IPv6 address"},
           {"dl_src=1:2:3:4:5:6:7", "is not a MAC address"},
           {"dl_vlan=4096", "the largest is 4095"},
           {"vlan_vid=5", "write dl_vlan=5 or vlan_vid=4101"},
           {"tcp,tp_dst=65536", "the largest is 65535"},
           {"icmp,tp_src=256", "icmp_type is out of range"},
           {"tcp,tp_dst=-1", "'-1' is not a number"},
           {"tcp,tp_dst=080", "a leading 0 means octal"},
           {"tcp,tp_dst", "tp_dst needs a value"},
           {"tcp=80", "tcp takes no value"},
           {"table=255", "the largest is 254"},
           {"cookie=0x100000000000000000000000000000001", "out of range"},
           {"cookie=1/1", "takes a mask only when it selects"},
           {"ip,nw_tos=5", "multiple of 4"},
           {"ip,nw_ttl=1/1", "nw_ttl cannot be masked"},
           {"tcp,tcp_flags=+syn-syn", "'syn' is given twice"},
           {"tcp,tcp_flags=+sny", "did you mean 'syn'?"},
           {"tcp,tp_dts=80", "unknown field 'tp_dts'; did you mean 'tp_dst'?"},
           {"priorty=1", "did you mean 'priority'?"},
           {"in_port=vm2", "no port named 'vm2'; did you mean 'vm1'?"},
           {"in_port=\"vm1", "is never closed"},
           {"pin=fast", "unknown tier 'fast'"},
           {"out_port=1", "out_port only selects rules"},
           {"n_packets= tcp", "expected a number"},
           {"\x1b[2J", "'\\x1b[2J'"},
           {"reg16=1", "unknown field 'reg16'"},
           {"reg0=0x100000000", "out of range"},
           {"ct_state=+trk+estt", "did you mean 'est'?"},
           {"ct_nw_proto=6", "ct_nw_proto needs ip or ipv6"},
           {"ipv6,ct_nw_src=10.0.0.1", "ct_nw_src needs ip "},
           {"ip,ct_ipv6_dst=::1", "ct_ipv6_dst needs ipv6"},
           {"ip,ct_nw_proto=6/7", "ct_nw_proto cannot be masked"},
           {"ip,ct_tp_dts=80", "did you mean 'ct_tp_dst'?"},
           {"icmp6,nd_target=::1", "needs icmp6 with icmp_type=135 or 136"},
           {"icmp6,icmp_type=135,nd_tll=02:00:00:00:00:01", "needs icmp6 with icmp_type=136"},
           {"reg0=1,xreg0=0", "contradicts"},
           {"NXM_NX_TUN_GBP_ID=1", "field 'NXM_NX_TUN_GBP_ID' is not supported"},
           {"importance=3", "importance is not supported"},
       }) {
    EXPECT_THAT(MatchOf(text), HasSubstr(error)) << text;
  }
  EXPECT_EQ(MatchOf("zzzzzz"), "error: unknown field 'zzzzzz'");
  EXPECT_THAT(RuleOf("tcp"), HasSubstr("has no 'actions='"));
}

TEST(RuleText, NamesTheFaultInActions) {
  for (const auto& [text, error] : Cases{
           {"ouptut:1", "unknown action 'ouptut'; did you mean 'output'?"},
           {"vm2", "unknown action or port 'vm2'; did you mean 'vm1'?"},
           {"output:", "a port is missing"},
           {"output:65300", "'output:65300': port 65300 is out of range"},
           {"1,drop", "'drop' must be the only action"},
           {"drop,1", "'drop' must be the only action"},
           {"goto_table:0", "a later table"},
           {"goto_table:1,2", "'2': goto_table must be the last"},
           {"push_vlan:0x800", "0x8100 or 0x88a8"},
           {"mod_vlan_vid:4096", "the largest is 4095"},
           {"mod_nw_src:1.2.3.0/24", "takes no mask"},
           {"set_field:4101->vlan_vid", "push_vlan before it"},
           {"push_vlan:0x8100,set_field:5->vlan_vid", "write 4101"},
           {"set_field:80->udp_dst", "needs udp"},
           {"set_field:17->nw_proto", "read-only"},
           {"set_field:80-", "put the rule in quotes"},
           {"load:4->nw_ttl[0..1]", "the largest is 3"},
           {"load:0->nw_ttl[0..8]", "the largest is 7"},
           {"load:0->nw_ttl[2..1]", "the lower bit comes first"},
           {"controller(userdata=123)", "not hexadecimal bytes"},
           {"controller(id=1", "is never closed"},
           {"controller(limit=1)", "unknown option 'limit'"},
           {"controller(pause=0)", "pause takes no value"},
           {"set_field:80->ct_tp_dst", "ct_tp_dst is read-only"},
           {"ct(commit,exec(set_field:1.2.3.4->ct_nw_src))", "ct_nw_src is read-only"},
           {"ct(nat(random))", "nat needs src or dst"},
           {"exit", "action 'exit' is not supported"},
           {"resubmit(,)", "needs a port or a table"},
           {"resubmit(,1,ct)", "option 'ct' is not supported"},
           {"move:reg0[0..3]->reg1[]", "the source has 4 bits, and the destination 32"},
           {"move:udp_dst[]->reg1[0..15]", "reading udp_dst needs udp"},
           {"load:1->ct_mark[]", "only in ct(commit,exec(...))"},
           {"conjunction(1,3/2)", "the clause must be 1 to 2"},
           {"conjunction(1,1/2),output:1", "no other kind of action"},
           {"clone(goto_table:5)", "use resubmit"},
           {"learn(udp_dst=53)", "the rule that it would learn: udp_dst needs udp"},
           {"learn(fin_idle_timeout=1)", "option 'fin_idle_timeout' is not supported"},
           {"learn(result_dst=reg0[])", "must be one bit"},
           {"output(port=1,max_len=100)", "max_len=) is not supported"},
           {"dec_ttl(1,2)", "'dec_ttl(1,2)': an argument to this action is not supported"},
       }) {
    EXPECT_THAT(ActionsOf(text), HasSubstr(error)) << text;
  }
  std::string many;
  for (size_t i = 0; i <= kMaxActions; ++i) many += "1,";
  EXPECT_THAT(ActionsOf(many), HasSubstr("more than 8192 actions"));
}

std::string Reprinted(const std::string& rule) {
  const absl::StatusOr<RuleSpec> parsed = ParseRule(rule);
  return parsed.ok() ? FormatActions(parsed->actions) : std::string(parsed.status().message());
}

TEST(RuleText, ServicesAreReadAsOpenVswitchDumpsThem) {
  for (const auto& [text, printed] : std::initializer_list<std::pair<const char*, const char*>>{
           {"actions=load:0x284->NXM_NX_REG6[],resubmit(,71),NORMAL",
            "set_field:0x284->reg6,resubmit(,71),NORMAL"},
           {"actions=output:NXM_NX_REG5[0..15],resubmit:3,write_metadata:0x1/0xff",
            "output:reg5[0..15],resubmit:3,set_field:0x1/0xff->metadata"},
           {"ip actions=ct(commit,zone=NXM_NX_REG6[0..15],exec(load:0x1->NXM_NX_CT_MARK[]))",
            "ct(commit,zone=reg6[0..15],exec(set_field:0x1->ct_mark))"},
           {"ip actions=ct(commit,nat(src=10.0.0.1-10.0.0.9:5-6,random,persistent))",
            "ct(commit,nat(src=10.0.0.1-10.0.0.9:5-6,persistent,random))"},
           {"ip actions=ct(commit,nat(hash,dst=10.0.0.1))", "ct(commit,nat(dst=10.0.0.1,hash))"},
           {"ip actions=ct(nat(src,random,hash))", "ct(nat(src,hash,random))"},
           {"ip actions=ct(nat(persistent))", "ct(nat(persistent))"},
           {"ipv6 actions=ct(commit,nat(dst=[fd00::1]-[fd00::2]:80))",
            "ct(commit,nat(dst=[fd00::1]-[fd00::2]:80))"},
           {"ipv6 actions=ct(commit,nat(dst=fd00::1))", "ct(commit,nat(dst=fd00::1))"},
           {"actions=learn(table=20,hard_timeout=300,priority=1,NXM_OF_VLAN_TCI[0..11],NXM_OF_ETH_"
            "DST[]=NXM_OF_ETH_SRC[],load:0->NXM_OF_VLAN_TCI[],output:OXM_OF_IN_PORT[])",
            "learn(table=20,hard_timeout=300,priority=1,vlan_tci[0..11],dl_dst[]=dl_src[],load:0->"
            "vlan_tci[],output:in_port[])"},
           {"actions=ct(table=1)", "'ct(table=1)': ct needs ip or ipv6 in the match"},
           {"ip actions=ct(exec(load:1->ct_mark))",
            "'ct(exec(load:1->ct_mark))': exec needs commit"},
           {"ip actions=ct(commit,alg=ftp)",
            "'ct(commit,alg=ftp)': the Open vSwitch option 'alg' is not supported"},
           {"ip actions=ct(nat(src=fd00::1))",
            "'ct(nat(src=fd00::1))': nat to an IPv6 address needs ipv6 in the match"},
       }) {
    EXPECT_EQ(Reprinted(text), printed);
  }
  std::string deep = "actions=";
  for (int i = 0; i < 100'000; ++i) deep += "clone(";
  EXPECT_THAT(Reprinted(deep + std::string(100'000, ')')), HasSubstr("nested more than 16 deep"));
}

TEST(RuleText, ErrorsStayShortHoweverDeepOrUnprintableTheMistake) {
  for (const std::string& mistake : {std::string("x"), std::string(200, '\x02')}) {
    std::string actions = absl::StrCat("learn(limit=", mistake, ")");
    for (int depth = 1; depth < 16; ++depth) {
      actions = absl::StrCat("clone(output:", depth, ",", actions, ")");
    }
    const std::string error = Reprinted("actions=" + actions);
    EXPECT_LT(error.size(), 600) << error;
    EXPECT_THAT(error, HasSubstr("'limit="));
    EXPECT_THAT(error, HasSubstr("is not a number"));
  }
}

TEST(RuleText, ResourcesSurvivePrinting) {
  using enum ResourceKind;
  for (const auto& [kind, text, printed] :
       std::initializer_list<std::tuple<ResourceKind, const char*, const char*>>{
           {kGroup,
            "OFPST_GROUP_DESC reply (OF1.5) (xid=0x2):\n "
            "group_id=1,type=select,selection_method=hash,fields(ip_src=255.0.0.0,tcp_dst),"
            "bucket=bucket_id:7,weight:5,actions=mod_nw_dst:10.0.0.2,output:2,bucket=ct(commit,"
            "table=1)",
            "group_id=1,type=select,selection_method=hash,fields(nw_src=255.0.0.0,tcp_dst),"
            "bucket=bucket_id:7,weight:5,actions=mod_nw_dst:10.0.0.2,output:2,bucket=actions=ct("
            "commit,table=1)"},
           {kGroup,
            "group_id=2 type=ff bucket=watch_port:1,output:1 bucket=watch_group:1,actions=drop",
            "group_id=2,type=ff,bucket=watch_port:1,actions=output:1,bucket=watch_group:1,actions="
            "drop"},
           {kMeter,
            "OFPST_METER_CONFIG reply (OF1.3) (xid=0x2):\nmeter=1 kbps burst stats "
            "bands=\ntype=drop rate=100 burst_size=10\n",
            "meter=1,kbps,burst,band=type=drop,rate=100,burst_size=10"},
           {kZone, "zone=5 udp_replied=9 limit=3  # connections=0", "zone=5,limit=3,udp_replied=9"},
           {kMirror, "mirror=1 vlan=5 all output_vlan=9", "mirror=1,all,vlan=5,output_vlan=9"},
           {kMirror, "mirror=1 output_vlan=9 none", "mirror=1,none,output_vlan=9"},
           {kExport, "export=2 sampling=9 collector=[fd00::9]:99 sflow collector=192.0.2.9:1",
            "export=2,sflow,collector=[fd00::9]:99,collector=192.0.2.9:1,sampling=9"},
       }) {
    for (const char* input : {text, printed}) {
      const auto lines = ParseResourceFile(kind, input, "file");
      ASSERT_TRUE(lines.ok()) << lines.status();
      ASSERT_EQ(lines->size(), 1);
      EXPECT_EQ(FormatResource(lines->front().spec), printed);
    }
  }
  for (const auto& [kind, text, error] :
       std::initializer_list<std::tuple<ResourceKind, const char*, const char*>>{
           {kGroup, "type=all,bucket=1", "needs group_id="},
           {kGroup, "group_id=1,type=ff,bucket=1", "bucket 1: fast failover needs a watch_port"},
           {kGroup, "group_id=1,type=all,bucket=weight:2,1", "only a select group has weights"},
           {kGroup, "group_id=1,type=all,bucket=outptu:1", "did you mean 'output'?"},
           {kGroup, "group_id=1,type=select,bucket=bucket=output:3,bucket=output:4",
            "bucket 1: it has no actions"},
           {kGroup, "group_id=1,type=select,bucket=3,bucket=", "bucket 2: it has no actions"},
           {kGroup, "group_id=1,type=select,bucket=weight:2,bucket=3", "it has no actions"},
           {kGroup, "group_id=1,type=select,bucket=weight:2,3,weight:1,4",
            "contradicts 'weight:2'"},
           {kGroup, "group_id=1,type=all,bucket=drop,output:3", "must be the only action"},
           {kGroup, "group_id=1,type=all,type=select", "contradicts 'type=all'"},
           {kGroup, "group_id=1,type=all,bucket=ct(table=1,table=2)", "given twice"},
           {kGroup, "group_id=1,type=all,bucket=learn(table=1,table=2)", "contradicts 'table=1'"},
           {kMeter, "meter=1,kbps,band=type=drop,rate=5,rate=50", "contradicts 'rate=5'"},
           {kZone, "zone=1,limit=5,zone=2", "contradicts 'zone=1'"},
           {kMeter, "meter=1,band=type=drop,rate=5", "one of kbps and pktps"},
           {kMeter, "meter=1,kbps,band=type=dscp_remark,rate=5", "only one band is supported"},
           {kMeter, "meter=1,kbps", "a rate above zero"},
           {kZone, "zone=1,udp_reply=5", "unknown option 'udp_reply'"},
           {kMirror, "all,output_vlan=9", "give the mirror a number"},
           {kMirror, "mirror=1,output_vlan=9", "some ports to copy"},
           {kExport, "export=1,ipfix,sflow,collector=192.0.2.9", "one of ipfix and sflow"},
           {kExport, "export=1,ipfix", "1 to 8 collectors"},
       }) {
    EXPECT_THAT(std::string(ParseResource(kind, text).status().message()), HasSubstr(error));
  }
}

TEST(RuleText, EveryRuleSurvivesPrinting) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 50000; ++i) {
    const RuleSpec rule = RandomRule(random);
    const std::string text = FormatRule(rule, "n_packets=0, n_bytes=0");
    const absl::StatusOr<RuleSpec> parsed = ParseRule(text);
    ASSERT_TRUE(parsed.ok()) << text << ": " << parsed.status();
    ASSERT_TRUE(*parsed == rule) << text;
  }
}

TEST(RuleText, DamagedTextIsRefusedOrMeansAValidRule) {
  std::mt19937_64 random(2);
  constexpr absl::string_view kDamage = "\"()[]/\\=:,.->+|* 0x9";
  for (int i = 0; i < 20000; ++i) {
    std::string text = FormatRule(RandomRule(random));
    text.replace(random() % text.size(), random() % 4, random() % 2,
                 kDamage[random() % kDamage.size()]);
    const absl::StatusOr<RuleSpec> rule = ParseRule(text);
    if (!rule.ok()) continue;
    ASSERT_TRUE(ParseRule(FormatRule(*rule)) == rule) << text;
  }
}

TEST(RuleText, PrintsAFlowsPartialMasks) {
  Match match = ParseRule("ip,nw_proto=16,nw_tos=16,nw_frag=no actions=")->match;
  match.mask.ip_proto = 0xf0;
  match.mask.ip_tos = 0x30;
  match.mask.ip_frag = FT_FRAG_ANY;
  EXPECT_EQ(FormatMatch(match), "ip,nw_proto=0x10/0xf0,ip_dscp=0x4/0xc,nw_frag=0x0/0x1");
}

TEST(CtStateText, TakesEachSpellingAndImpliesTracked) {
  for (const char* text : {"trk,est,rpl", "est,rpl", "rpl est", "trk|est|rpl", "+trk+est+rpl",
                           "+est-new+rpl", "+est,+rpl", "0xa"}) {
    EXPECT_EQ(ParseCtState(text).value_or(0), kCtTracked | kCtEstablished | kCtReply) << text;
  }
  EXPECT_EQ(ParseCtState("inv").value_or(0), kCtTracked | kCtInvalid);
}

TEST(CtStateText, RefusesWhatNoPacketCanBe) {
  for (const auto& [text, error] : Cases{
           {"", "a state is missing"},
           {"trk,estt", "did you mean 'est'?"},
           {"new,est", "both new and est"},
           {"+new+rpl", "both new and rpl"},
           {"inv|snat", "no other flag but trk"},
           {"-trk", "every packet is trk"},
           {"est,-est", "both set and cleared"},
           {"0x102", "no flag 0x100"},
       }) {
    EXPECT_THAT(std::string(ParseCtState(text).status().message()), HasSubstr(error)) << text;
  }
}

TEST(PausedActions, NeedNoMatchAndMayEndAsARuleDoes) {
  const auto check = [](const char* rule, uint8_t table) {
    return ValidatePausedActions(ParseRule(rule).value().actions, table).ToString();
  };
  EXPECT_EQ(check("tcp actions=set_field:1->tcp_dst,learn(delete_learned),goto_table:3", 2), "OK");
  EXPECT_THAT(check("actions=goto_table:3", 3), HasSubstr("a later table"));
  EXPECT_THAT(check("actions=conjunction(1,1/2)", 0), HasSubstr("only for a rule's own list"));
  EXPECT_THAT(check("actions=1", 255), HasSubstr("the last table"));
}

TEST(RuleFilterText, SetsOnlyTheTestsGiven) {
  EXPECT_EQ(*ParseRuleFilter(""), RuleFilter());
  EXPECT_EQ(*ParseRuleFilter("table=1,priority=2,cookie=0x30/0xf0,out_port=vm1,arp", Ports()),
            (RuleFilter{.match = ParseRule("arp actions=")->match,
                        .table = 1,
                        .priority = 2,
                        .cookie = 0x30,
                        .cookie_mask = 0xf0,
                        .out_port = PortNumber{7}}));
  const RuleFilter exact = {.cookie = 7, .cookie_mask = UINT64_MAX};
  EXPECT_EQ(*ParseRuleFilter("cookie=7/-1"), exact);
  EXPECT_EQ(*ParseRuleFilter("cookie=7"), exact);
  for (const char* text : {"ip actions=drop", "idle_timeout=1", "tp_dst=80"}) {
    EXPECT_FALSE(ParseRuleFilter(text).ok()) << text;
  }
}

std::vector<std::string> Load(absl::string_view contents) {
  const auto rules = ParseRuleFile(contents, "f", Ports());
  if (!rules.ok()) return {std::string(rules.status().message())};
  std::vector<std::string> lines;
  for (const auto& [line, rule] : *rules)
    lines.push_back(absl::StrCat(line, ": ", FormatRule(rule)));
  return lines;
}

TEST(RuleFile, LongOneKeepsItsOrderAndLineNumbersAndBlamesTheFirstBadLine) {
  std::string text;
  std::vector<std::string> expected;
  for (int port = 1; port <= 20'000; ++port) {
    const std::string rule = absl::StrCat("tcp,tp_dst=", port, " actions=drop");
    absl::StrAppend(&text, "# A comment\r\n", rule, "\r\n");
    expected.push_back(absl::StrCat(2 * port, ": ", FormatRule(ParseRule(rule).value())));
  }
  EXPECT_EQ(Load(text), expected);
  EXPECT_TRUE(Load(text + "bad").at(0).starts_with("f:40001: "));
  EXPECT_TRUE(Load("bad\n" + text + "bad").at(0).starts_with("f:1: "));
}

TEST(RuleFile, ReadsDumps) {
  EXPECT_THAT(
      Load("NXST_FLOW reply (xid=0x4): flags=[more]\n"
           " cookie=0x1, duration=3.07s, table=0, n_packets=2, n_bytes=84, idle_age=1, hard_age=2, "
           "priority=9,arp,in_port=\"a,b#(c\" actions=output:vm1\n"
           "OFPST_FLOW reply (OF1.4) (xid=0x2):\n"
           " cookie=0x0, duration=0s, table=2, n_packets=0, n_bytes=0, idle_timeout=5, "
           "send_flow_rem "
           "reset_counts importance=0, actions=drop\n"),
      ElementsAre("2: cookie=0x1, table=0, priority=9,arp,in_port=8 actions=output:7",
                  "4: table=2, idle_timeout=5, priority=32768 actions=drop"));
}

TEST(RuleFile, ReadsWhatEditorsWrite) {
  EXPECT_THAT(Load("\xef\xbb\xbf# A \"comment (\r\n \t\r\nip actions=1 # more\r\n# old Mac\r"
                   "add arp actions=2"),
              ElementsAre("3: table=0, priority=32768,ip actions=output:1",
                          "5: table=0, priority=32768,arp actions=output:2"));
  EXPECT_THAT(Load(""), ElementsAre());
}

TEST(RuleFile, NamesTheLineAtFault) {
  using std::string_literals::operator""s;
  EXPECT_THAT(Load("ip actions=1\n\ntpc actions=2\n"),
              ElementsAre("f:3: unknown field 'tpc'; did you mean 'tcp'?"));
  EXPECT_THAT(Load("delete ip"), ElementsAre(HasSubstr("command 'delete' is not supported")));
  EXPECT_THAT(Load("\xff\xfe#\0\n\0"s), ElementsAre(HasSubstr("f:1: the file is UTF-16")));
  EXPECT_THAT(Load("#\0\n\0"s), ElementsAre(HasSubstr("f:1: the file is UTF-16")));
}

}  // namespace
}  // namespace flowtier
