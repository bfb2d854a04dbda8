#include "datapath/translate/test_pipeline.h"

#include <cstdlib>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "datapath/state/state.h"
#include "datapath/text/rule_text.h"

namespace flowtier {
namespace {

template <typename T>
T Pick(std::mt19937& random, std::initializer_list<T> values) {
  return values.begin()[random() % values.size()];
}

std::string Address(std::mt19937& random, bool ipv6) {
  return ipv6 ? Pick(random, {"fd00::1", "fd00::2", "fd00:0:0:1::1", "2001:db8::ffff"})
              : Pick(random, {"10.0.0.1", "10.0.0.2", "10.0.1.129", "192.168.255.255"});
}

std::string Mac(std::mt19937& random) {
  return Pick(random, {"02:00:00:00:00:01", "02:00:00:00:00:02", "01:00:5e:00:00:01"});
}

uint16_t Port(std::mt19937& random) { return Pick(random, {0, 53, 80, 81, 65535}); }

}  // namespace

RuleSpec Spec(const std::string& text) {
  absl::StatusOr<RuleSpec> spec = ParseRule(text);
  if (spec.ok()) return *std::move(spec);
  std::cerr << text << ": " << spec.status() << '\n';
  std::abort();
}

std::shared_ptr<Pipeline> MakePipeline(const std::vector<std::string>& rules) {
  Tables tables;
  for (const std::string& text : rules) {
    const RulePtr rule = MakeRule(Spec(text));
    Classifier& table = tables[rule->spec.table].Mutable();
    if (table.Find(rule->spec.match, rule->spec.priority) == nullptr) table.Insert(rule);
  }
  return PipelineOf(tables);
}

std::shared_ptr<Pipeline> PipelineOf(const Tables& tables) {
  static State* const kState = State::Open({}, {})->release();
  auto pipeline = std::make_shared<Pipeline>(0, kState);
  pipeline->AddBridge({"default", tables});
  for (uint16_t number = 1; number <= kTestPorts; ++number) {
    pipeline->AddPort("default", TestPortId(number),
                      {.number = PortNumber{number}, .up = true, .max_frame = 1514});
  }
  return pipeline;
}

FlowKey KeyOf(Frame frame, int in_port) {
  FlowKey key;
  Packet{frame.data(), static_cast<uint32_t>(frame.size())}.Parse(key);
  key.in_port = htons(Raw(TestPortId(in_port)));
  return key;
}

Flow MakeFlow(const Pipeline& pipeline, const FlowKey& key) {
  Translation translation = Translate(pipeline, key);
  return {key, std::make_shared<FlowKey>(translation.mask), std::move(translation.verdict)};
}

std::vector<Frame> RunSteps(const Verdict& verdict, const Frame& frame) {
  Frame buffer(kPacketHeadroom + frame.size());
  std::ranges::copy(frame, buffer.begin() + kPacketHeadroom);
  Packet packet = {buffer.data() + kPacketHeadroom, static_cast<uint32_t>(frame.size())};
  std::vector<Frame> sent;
  if (FlowKey key; !packet.Parse(key)) return sent;
  for (const Step& step : verdict.steps) {
    if (step.edit) step.edit->Apply(packet);
    sent.emplace_back(packet.data, packet.data + packet.length);
  }
  return sent;
}

std::string RandomRuleText(std::mt19937& random, int table, int tables) {
  std::vector<std::string> match = {absl::StrCat("table=", table),
                                    absl::StrCat("priority=", random() % 6)};
  std::vector<std::string> actions;
  const auto maybe = [&](std::vector<std::string>& list, const auto&... parts) {
    if (random() % 5 == 0) list.push_back(absl::StrCat(parts...));
  };
  maybe(match, "in_port=", 1 + random() % 2);
  maybe(match, "dl_dst=", Mac(random), Pick(random, {"", "/01:00:00:00:00:00"}));
  maybe(match, Pick(random, {"dl_vlan=5", "dl_vlan=0xffff", "vlan_tci=0x1000/0x1000"}));
  if (table > 0) maybe(match, "pkt_mark=", Pick(random, {"0", "1/1", "0/2"}));
  maybe(actions, "set_field:", Pick(random, {"1", "2/2"}), "->pkt_mark");
  maybe(actions, "mod_dl_dst:", Mac(random));
  maybe(actions,
        Pick(random, {"pop_vlan", "push_vlan:0x88a8", "mod_vlan_vid:5", "mod_vlan_pcp:3"}));
  maybe(actions, "output:", 1 + random() % 5);
  maybe(actions, Pick(random, {"dec_ttl", "mod_nw_tos:16", "mod_nw_ecn:1", "mod_nw_ttl:2"}));

  if (random() % 4 != 0) {
    const bool ipv6 = random() % 3 == 0;
    const std::string protocol = Pick(random, {"", "tcp", "udp"});
    match.push_back(protocol.empty() ? (ipv6 ? "ipv6" : "ip") : protocol + (ipv6 ? "6" : ""));
    for (const char* side : {"src", "dst"}) {
      const std::string field = absl::StrCat(ipv6 ? "ipv6_" : "nw_", side);
      maybe(match, field, "=", Address(random, ipv6), "/", 1 + random() % (ipv6 ? 128 : 32));
      maybe(actions, "set_field:", Address(random, ipv6), Pick(random, {"", "", "/12"}), "->",
            field);
      if (protocol.empty()) continue;
      maybe(match, "tp_", side, "=", Port(random), Pick(random, {"", "/0xfff0", "/1"}));
      maybe(actions, "mod_tp_", side, ":", Port(random));
    }
    maybe(match,
          Pick(random, {"nw_ttl=1", "nw_ttl=63", "ip_dscp=4", "ip_frag=no", "ip_frag=first"}));
    if (ipv6) {
      maybe(match, "ipv6_label=", Pick(random, {"0", "0xfffff", "0x10000/0xf0000", "1/1"}));
      maybe(actions, "set_field:", Pick(random, {"0", "0xfffff", "0x80001/0x80003"}),
            "->ipv6_label");
    }
    if (protocol == "tcp") maybe(match, "tcp_flags=+syn");
  }
  if (table + 1 < tables && random() % 4 != 0) {
    actions.push_back(absl::StrCat("goto_table:", table + 1));
  } else {
    actions.emplace_back(Pick(random, {"output:2", "output:3", "in_port", "host"}));
  }
  return absl::StrCat(absl::StrJoin(match, ","), " actions=", absl::StrJoin(actions, ","));
}

FrameSpec RandomFrameSpec(std::mt19937& random) {
  const bool ipv6 = random() % 3 == 0;
  const uint8_t icmp = ipv6 ? uint8_t{IPPROTO_ICMPV6} : uint8_t{IPPROTO_ICMP};
  FrameSpec spec = {
      .eth_dst = Mac(random),
      .src = Address(random, ipv6),
      .dst = Address(random, ipv6),
      .tos = Pick<uint8_t>(random, {0, 16, 3}),
      .ttl = Pick<uint8_t>(random, {64, 64, 2, 1}),
      .flow_label = Pick<uint32_t>(random, {0, 0x12345, 0xfffff}),
      .option_words = Pick(random, {0, 0, 3}),
      .fragment = Pick(random, {Fragment::kNo, Fragment::kNo, Fragment::kNo, Fragment::kFirst,
                                Fragment::kLater}),
      .proto = Pick<uint8_t>(
          random, {IPPROTO_TCP, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_UDP, IPPROTO_SCTP, icmp}),
      .src_port = Port(random),
      .dst_port = Port(random),
      .tcp_flags = Pick<uint16_t>(random, {0x02, 0x10}),
      .udp_checksum = random() % 4 != 0,
      .padding = Pick<size_t>(random, {0, 0, 5}),
  };
  for (int tags = Pick(random, {0, 0, 1, 2}); tags > 0; --tags) {
    spec.vlans.push_back(
        {Pick<uint16_t>(random, {0x8100, 0x88a8}), Pick<uint16_t>(random, {5, 6, 0x6005})});
  }
  for (int headers = Pick(random, {0, 0, 1, 2}); headers > 0; --headers) {
    spec.extensions.push_back(
        Pick<uint8_t>(random, {IPPROTO_HOPOPTS, IPPROTO_ROUTING, IPPROTO_AH}));
  }
  if (!ipv6 && random() % 10 == 0) spec.arp = 1;
  return spec;
}

}  // namespace flowtier
