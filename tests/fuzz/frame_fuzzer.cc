// Any bytes as a frame: the parser, and the edits that rely on what it has found.

#include <algorithm>
#include <vector>

#include "datapath/packet/too_big.h"
#include "datapath/translate/test_pipeline.h"
#include "tests/fuzz/target.h"

namespace flowtier {
namespace {

// Between them they edit every field that can be. The second changes tags too.
std::vector<std::string> Rules(const std::string& first_actions) {
  const std::string v4 = "mod_nw_src:1.2.3.4,mod_nw_dst:5.6.7.8,mod_nw_tos:32,mod_nw_ttl:9";
  const std::string v6 =
      "set_field:fd00::9->ipv6_src,set_field:fd00::8->ipv6_dst,mod_nw_ecn:2,"
      "set_field:7->ipv6_label";
  const std::string ports = ",mod_tp_src:1,mod_tp_dst:2";
  std::vector<std::string> rules;
  const auto add = [&](const std::string& match, const std::string& actions) {
    rules.push_back(match + " actions=" + first_actions + actions + ",output:2");
  };
  add("priority=0", "mod_dl_src:02:00:00:00:00:09");
  add("priority=1,ip", v4);
  add("priority=1,ipv6", v6 + ",dec_ttl");
  for (const std::string protocol : {"tcp", "udp", "sctp"}) {
    add(protocol, v4 + ports);
    add(protocol + "6", v6 + ports);
  }
  add("icmp", v4 + ",set_field:3->icmp_type,set_field:4->icmp_code");
  add("icmp6", v6 + ",set_field:3->icmpv6_type,set_field:4->icmpv6_code");
  add("arp",
      "set_field:2->arp_op,set_field:1.2.3.4->arp_spa,set_field:5.6.7.8->arp_tpa,"
      "set_field:02:00:00:00:00:09->arp_sha,set_field:02:00:00:00:00:08->arp_tha");
  return rules;
}

FrameSpec Datagram(bool ipv6, bool translated) {
  if (ipv6) return {.src = translated ? "fd00::9" : "fd00::1", .dst = "fd00::2"};
  return {.src = translated ? "10.0.0.9" : "10.0.0.1", .dst = "10.0.0.2"};
}

// These reach into ICMP messages. It knows the datagrams' connections, for errors to be about.
std::shared_ptr<Pipeline> Stateful() {
  auto pipeline =
      MakePipeline({"ip actions=ct(commit,nat(src=10.0.0.9)),output:2",
                    "ipv6 actions=ct(commit,nat(src=fd00::9)),output:2",
                    "priority=40000,icmp6,icmp_type=135 "
                    "actions=set_field:fd00::7->nd_target,move:dl_dst[]->nd_sll[],output:2",
                    "priority=40000,icmp6,icmp_type=136 actions=move:dl_dst[]->nd_tll[],output:2"});
  for (const bool ipv6 : {false, true}) {
    Translate(*pipeline,
              {.key = KeyOf(BuildFrame(Datagram(ipv6, false))), .now = absl::UnixEpoch()});
  }
  return pipeline;
}

FrameSpec ErrorOrDiscovery(std::mt19937& random) {
  const bool ipv6 = random() % 2 == 0;
  FrameSpec spec = Datagram(ipv6, true);
  const Frame quoted = BuildFrame(spec);
  std::swap(spec.src, spec.dst);
  spec.proto = ipv6 ? int{IPPROTO_ICMPV6} : IPPROTO_ICMP;
  spec.src_port = 3;
  spec.dst_port = 0;
  spec.payload.assign(quoted.begin() + 14, quoted.end());
  if (ipv6 && random() % 2 == 0) {
    spec.src_port = 135;
    spec.payload = std::string(16, 'a') + "\1\1source";
  }
  return spec;
}

}  // namespace

void Fuzz(absl::string_view input) {
  static const auto kInPlace = MakePipeline(Rules(""));
  static const auto kRetagging = MakePipeline(
      Rules("pop_vlan,output:3,push_vlan:0x88a8,push_vlan:0x8100,mod_vlan_vid:7,output:4,"));

  Frame frame(input.begin(), input.end());
  Packet packet = {frame.data(), static_cast<uint32_t>(frame.size())};
  if (FlowKey key; !packet.Parse(key)) return;
  Require(packet.l3 <= packet.length && packet.l4 + packet.l4_length <= packet.length,
          "the headers lie within the frame");

  if (Frame reply = TooBigReply(packet, KeyOf(frame), 1280); !reply.empty()) {
    const FlowKey key = KeyOf({reply.begin() + kPacketHeadroom, reply.end()});
    Require(key.ip_proto == IPPROTO_ICMP || key.ip_proto == IPPROTO_ICMPV6, "the reply is ICMP");
  }

  constexpr uint32_t kLongestFragment = 128;
  for (const Frame& fragment : FragmentIpv4(packet, kLongestFragment)) {
    Require(fragment.size() <= kLongestFragment, "each fragment fits");
  }

  static const auto kStateful = Stateful();
  RunSteps(Translate(*kStateful, {.key = KeyOf(frame), .transport = Upcall::TransportOf(packet)})
               .verdict,
           frame);
  RunSteps(Translate(*kRetagging, KeyOf(frame)).verdict, frame);
  for (Frame& sent : RunSteps(Translate(*kInPlace, KeyOf(frame)).verdict, frame)) {
    Packet edited = {sent.data(), static_cast<uint32_t>(sent.size())};
    FlowKey key;
    Require(edited.Parse(key) && edited.length == packet.length && edited.l3 == packet.l3 &&
                edited.l4 == packet.l4 && edited.l4_length == packet.l4_length,
            "edits leave the headers where they were");
  }
}

std::string MakeSeed(std::mt19937_64& random) {
  std::mt19937 narrow(random());
  const Frame frame =
      BuildFrame(random() % 4 == 0 ? ErrorOrDiscovery(narrow) : RandomFrameSpec(narrow));
  return {frame.begin(), frame.end()};
}

}  // namespace flowtier
