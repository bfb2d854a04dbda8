#include "datapath/afxdp/test_switch.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "datapath/base/clock.h"
#include "datapath/text/rule_text.h"

namespace flowtier {
namespace {

constexpr int kTables = 5;

template <typename T>
T Any(std::mt19937& random, std::initializer_list<T> values) {
  return values.begin()[random() % values.size()];
}

class RuleWriter {
 public:
  explicit RuleWriter(std::mt19937& random) : random_(random) {}

  std::string Rule(int table, bool ipv6, bool for_all) {
    ipv6_ = ipv6;
    std::string match =
        absl::StrCat("table=", table, ",priority=", for_all ? 0 : 1 + random_() % 9, ",");
    has_ports_ = !for_all && random_() % 2 == 0;
    absl::StrAppend(&match, has_ports_ ? Any(random_, {"udp", "tcp"}) : "ip",
                    !ipv6        ? ""
                    : has_ports_ ? "6"
                                 : "v6");
    if (!for_all) absl::StrAppend(&match, ",", Term());
    return absl::StrCat(match, " actions=", List(table, 0), ",",
                        table + 1 < kTables ? Onwards(table) : Output());
  }

  // They lead to the last table.
  std::string Group(int id, const char* type) {
    std::string text = absl::StrCat("group_id=", id, ",type=", type);
    for (int bucket = 0; bucket < 3; ++bucket) {
      absl::StrAppend(&text, ",bucket=", id == 1 ? absl::StrCat("weight:", 1 + bucket, ",") : "",
                      random_() % 2 == 0 ? Output()
                                         : absl::StrCat("ct(commit,table=", kTables - 1,
                                                        ",zone=", 100 * id + bucket,
                                                        ",nat(dst=10.0.0.", bucket + 1, "))"));
    }
    return text;
  }

 private:
  std::string Address() { return absl::StrCat(ipv6_ ? "fd00::" : "10.0.0.", 1 + random_() % 3); }
  std::string Side() { return absl::StrCat(ipv6_ ? "ipv6_" : "nw_", Any(random_, {"src", "dst"})); }
  std::string Output() { return absl::StrCat("output:", 1 + random_() % kTestPorts); }

  std::string Term() {
    const std::string port = has_ports_ ? "tp_dst=80" : "in_port=1";
    return Any<std::string>(
        random_,
        {"ct_state=+new", "ct_state=+est", "ct_state=+rpl", "ct_state=-trk", "ct_state=+dnat",
         "ct_mark=1/1", "ct_label=0x10/0x10", "ct_tp_dst=80", "ct_nw_proto=17", "dp_hash=1/1",
         "reg0=1", "dl_vlan=5", "nw_ttl=63", port, port, Side() + "=" + Address(),
         Side() + "=" + Address(), "ct_" + Side() + "=" + Address()});
  }

  // Each `ct` with NAT has a zone of its own, so that no two connections there look alike.
  std::string Ct(const std::string& table) {
    const std::string address = ipv6_ ? "[" + Address() + "]" : Address();
    const std::string own_zone = absl::StrCat("commit,zone=", ++zones_, ",nat(");
    return absl::StrCat(
        "ct(", table,
        Any<std::string>(random_,
                         {"zone=0", "zone=0,commit", "zone=0,commit,exec(load:1->ct_mark[0])",
                          "zone=0,commit,exec(move:eth_dst[0..3]->ct_label[4..7])",
                          own_zone + "src=" + address + ")", own_zone + "dst=" + address + ":80)",
                          own_zone + "src=" + address + ":7)"}),
        ")");
  }

  std::string Onwards(int table) {
    if (table + 2 < kTables && random_() % 6 == 0) return absl::StrCat("group:", 1 + random_() % 3);
    return random_() % 3 == 0 ? absl::StrCat("resubmit(,", table + 1, ")")
                              : Ct(absl::StrCat("table=", table + 1, ","));
  }

  std::string List(int table, int nesting) {
    std::vector<std::string> actions = {"load:0->reg1[]"};
    for (int count = Any(random_, {0, 1, 1, 2}); count > 0; --count) {
      if (nesting == 0 && table + 1 < kTables && random_() % 6 == 0) {
        actions.push_back(absl::StrCat("clone(", List(table, 1), ",", Onwards(table), ")"));
        continue;
      }
      actions.push_back(Any<std::string>(
          random_, {"set_field:" + Address() + "->" + Side(),
                    has_ports_ ? "mod_tp_dst:81" : "dec_ttl", "dec_ttl", "mod_vlan_vid:5",
                    "pop_vlan", "mod_dl_dst:02:00:00:00:00:07", "load:1->reg0[]",
                    "move:ct_mark[0..7]->eth_src[0..7]", "move:ct_tp_dst[]->eth_src[8..23]",
                    "move:" + Side() + "[0..7]->eth_src[24..31]", "ct_clear", Ct(""), Output()}));
    }
    return absl::StrJoin(actions, ",");
  }

  std::mt19937& random_;
  bool ipv6_ = false;
  bool has_ports_ = false;
  int zones_ = 1000;
};

}  // namespace

StatefulRules RandomStatefulRules(std::mt19937& random) {
  RuleWriter writer(random);
  StatefulRules text = {.groups = {writer.Group(1, "select"), writer.Group(2, "all"),
                                   writer.Group(3, "select,fields(ip_dst,tcp_dst,eth_dst)")}};
  for (int table = 0; table < kTables; ++table) {
    for (int i = 0; i < 8; ++i) text.rules.push_back(writer.Rule(table, i % 2 == 1, i < 2));
  }
  return text;
}

TestSwitch::TestSwitch(const StatefulRules& rules, const ft_table_shape& shape, ft_row* rows)
    : rows_(rows != nullptr ? 0 : ft_table_rows(&shape)),
      state_(*State::Open({.connections = shape}, {})),
      pipeline_(std::make_shared<Pipeline>(0, state_.get())) {
  state_->connections.Attach(rows != nullptr ? rows : rows_.data(), MonotonicNow());
  Pipeline::Bridge bridge = {"default"};
  for (const std::string& text : rules.rules) {
    const RulePtr rule = rules_.emplace_back(MakeRule(Spec(text)));
    Classifier& table = bridge.tables[rule->spec.table].Mutable();
    if (table.Find(rule->spec.match, rule->spec.priority) == nullptr) table.Insert(rule);
  }
  BridgeResources resources;
  for (const std::string& text : rules.groups) {
    const GroupSpec spec = std::get<GroupSpec>(ParseResource(ResourceKind::kGroup, text).value());
    resources.groups[spec.id] =
        std::make_shared<Group>(spec, [](const Actions& /*actions*/) { return 1; });
  }
  bridge.resources = Boxed(std::move(resources));
  pipeline_->AddBridge(std::move(bridge));
  for (uint16_t number = 1; number <= kTestPorts; ++number) {
    pipeline_->AddPort("default", TestPortId(number),
                       {.number = PortNumber{number}, .up = true, .max_frame = 1514});
  }
  forwarder_.SetPipeline(pipeline_);
}

Packet TestSwitch::Load(const Frame& frame) {
  std::ranges::copy(frame, buffer_.begin() + kPacketHeadroom);
  return {buffer_.data() + kPacketHeadroom, static_cast<uint32_t>(frame.size())};
}

void TestSwitch::Send(const Step& step, const Packet& packet, bool /*last*/) {
  sent_.emplace_back(step.port, Frame(packet.data, packet.data + packet.length));
}

Sent TestSwitch::Forward(const Frame& frame, int port) {
  Arrival arrival(Load(frame), TestPortId(port));
  forwarder_.Forward(arrival);
  return std::exchange(sent_, {});
}

Sent TestSwitch::ForwardInOneStage(const Frame& frame, int port) {
  forwarder_.Inject(Load(frame),
                    {"default", static_cast<PortNumber>(port), {}, {action::GotoTable{0}}});
  return std::exchange(sent_, {});
}

std::vector<FlowPtr> TestSwitch::TakeFlows() {
  std::vector<FlowPtr> flows;
  for (auto& cached : context_.inbox.Take())
    flows.push_back(cached_.emplace_back(std::move(cached))->GetFlow());
  return flows;
}

std::vector<uint64_t> TestSwitch::PacketsByRule() {
  TakeFlows();
  std::vector<uint64_t> packets;
  for (const RulePtr& rule : rules_) {
    uint64_t& sum = packets.emplace_back(rule->counts.Read().packets);
    for (const auto& flow : cached_)
      sum += flow->Read().packets * std::ranges::count(flow->GetFlow()->verdict.rules, rule);
  }
  return packets;
}

uint64_t TestSwitch::SumOfNatPorts() const {
  uint64_t sum = 0;
  for (const Connection& connection : state_->connections.List({}, MonotonicNow())) {
    sum += connection.tuples[1].destination_port;
  }
  return sum;
}

std::pair<Frame, int> RandomTraffic::Next() {
  if (known_.empty() || random_() % 3 == 0) {
    const bool ipv6 = random_() % 3 == 0;
    const auto address = [&] {
      return absl::StrCat(ipv6 ? "fd00::" : "10.0.0.", 1 + random_() % 2);
    };
    FrameSpec spec = {.src = address(),
                      .dst = address(),
                      .proto = Any<uint8_t>(random_, {IPPROTO_UDP, IPPROTO_TCP}),
                      .src_port = next_port_++,
                      .dst_port = Any<uint16_t>(random_, {80, 81}),
                      .tcp_flags = Any<uint16_t>(random_, {kTcpSyn, kTcpSyn, kTcpAck, kTcpRst})};
    if (random_() % 6 == 0) spec.vlans = {{.tci = 5}};
    if (random_() % 6 == 0) {
      spec.proto = ipv6 ? int{IPPROTO_ICMPV6} : IPPROTO_ICMP;
      spec.icmp_id = std::exchange(spec.src_port, ipv6 ? 128 : 8);
      spec.dst_port = 0;
    }
    known_.emplace_back(spec, 1);
    return {BuildFrame(spec), 1};
  }
  const auto& [spec, port] =
      known_[known_.size() - 1 - random_() % std::min<size_t>(known_.size(), 6)];
  return {BuildFrame(spec), port};
}

void RandomTraffic::Hear(const Sent& sent) {
  if (sent.empty() || random_() % 3 != 0) return;
  const FlowKey key = KeyOf(sent.back().second);
  if (!Meets(key, Prerequisite::kPorts) || ntohs(key.tp_src) < 10000) return;
  const bool ipv6 = Meets(key, Prerequisite::kIpv6);
  const auto text = [&](const void* ipv4, const void* address) {
    std::array<char, INET6_ADDRSTRLEN> words{};
    return std::string(
        inet_ntop(ipv6 ? AF_INET6 : AF_INET, ipv6 ? address : ipv4, words.data(), words.size()));
  };
  known_.emplace_back(FrameSpec{.src = text(&key.ipv4_dst, key.ipv6_dst),
                                .dst = text(&key.ipv4_src, key.ipv6_src),
                                .proto = key.ip_proto,
                                .src_port = ntohs(key.tp_dst),
                                .dst_port = ntohs(key.tp_src),
                                .tcp_flags = static_cast<uint16_t>(ntohs(key.tcp_flags) | kTcpAck)},
                      1);
}

}  // namespace flowtier
