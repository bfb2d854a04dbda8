#include "offload/bpf/steps.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <linux/if_ether.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>

#include "absl/strings/str_cat.h"
#include "datapath/base/mapped_file.h"

namespace flowtier {
namespace {

static_assert(CountFields(&FieldInfo::IsWritableHeader) == 31,
              "encode a new header field in EncodeEdit, or refuse it in CanEncode");

absl::Status CanEncode(const Edit& edit, const FlowKey& key) {
  const auto lacks = [](absl::string_view what) {
    return absl::UnimplementedError(absl::StrCat("the BPF program does not rewrite ", what));
  };
  const FlowKey ethernet = Describe(Field::kEthDst).Mask() | Describe(Field::kEthSrc).Mask();
  if (Meets(key, Prerequisite::kArp) && !ethernet.Covers(edit.mask)) return lacks("ARP fields");
  if ((edit.mask.tp_src | edit.mask.tp_dst) == 0) return absl::OkStatus();
  if (Meets(key, Prerequisite::kTcp) || Meets(key, Prerequisite::kUdp)) return absl::OkStatus();
  return lacks(Meets(key, Prerequisite::kSctp) ? "SCTP ports, whose checksum is a CRC"
                                               : "ICMP types or codes");
}

// Fills `patches` from as many words of the edit, starting at `offset`. False if none has a change.
bool EncodePatches(const Edit& edit, size_t offset, std::span<ft_patch> patches) {
  bool any = false;
  for (ft_patch& patch : patches) {
    const auto word = [&](const FlowKey& key) {
      return Load<uint32_t>(reinterpret_cast<const uint8_t*>(&key) + offset);
    };
    patch = {.keep = ~word(edit.mask), .set = word(edit.value)};
    any |= word(edit.mask) != 0;
    offset += sizeof(uint32_t);
  }
  return any;
}

// The key's fields that lie in the first 32 bits of the IP header, placed as they are there.
uint32_t FirstIpWord(const FlowKey& key, bool ipv6) {
  return ipv6 ? htonl(key.ip_tos << 20) | key.ipv6_label : htonl(key.ip_tos << 16);
}

void EncodeEdit(const Edit& edit, const FlowKey& key, ft_step& step) {
  if (EncodePatches(edit, offsetof(ft_key, eth_dst), step.eth)) step.edits |= FT_EDIT_ETH;
  if (EncodePatches(edit, offsetof(ft_key, tp_src), {&step.ports, 1})) step.edits |= FT_EDIT_PORTS;
  const bool ipv6 = Meets(key, Prerequisite::kIpv6);
  if (ipv6 ? EncodePatches(edit, offsetof(ft_key, ipv6_src), step.addresses)
           : EncodePatches(edit, offsetof(ft_key, ipv4_src), {step.addresses, 2})) {
    step.edits |= FT_EDIT_ADDRESSES;
  }
  if (FirstIpWord(edit.mask, ipv6) != 0 || edit.mask.ip_ttl != 0 || edit.ttl_change != 0) {
    if (FirstIpWord(edit.mask, ipv6) != 0 || edit.mask.ip_ttl != 0 || edit.ttl_change > 0)
      step.edits |= FT_EDIT_IP;
    step.ip_first_word = {.keep = ~FirstIpWord(edit.mask, ipv6),
                          .set = FirstIpWord(edit.value, ipv6)};
    step.ttl_keep = ~edit.mask.ip_ttl;
    step.ttl_set = edit.value.ip_ttl;
    if (edit.ttl_change != 0) step.edits |= edit.ttl_change < 0 ? FT_EDIT_TTL_DOWN : FT_EDIT_TTL_UP;
  }
  if (edit.ChangesVlans()) step.edits |= FT_EDIT_VLAN;
  step.vlan_pops = edit.vlan_pops;
  for (const Edit::Tag& tag : edit.vlan_pushes)
    step.vlans[step.vlan_pushes++] =
        tag.tci | (tag.tpid == htons(ETH_P_8021AD) ? htons(FT_PUSH_8021AD) : 0);
}

// Like Linux's own device, it leaves the C bit clear whatever the option.
uint32_t FirstGeneveWord(const std::optional<GeneveOption>& option) {
  return (option ? GeneveOption::kBytes / 4 : 0) << 24 | ETH_P_TEB;
}

ft_encap EncodeEncap(const Encap& encap, uint16_t queue) {
  const bool ipv4 = encap.remote.IsIpv4();
  ft_encap encoded = {.longest = static_cast<uint16_t>(encap.max_frame),
                      .queue = queue,
                      .underlay = Raw(encap.underlay),
                      .target = FT_TARGET_NONE,
                      .ipv6 = !ipv4,
                      .tunnel = encap.Shared()};
  if (encap.type == TunnelType::kGre || !encap.macs) return encoded;
  encoded.has_headers = true;

  auto* at = reinterpret_cast<uint8_t*>(encoded.headers);
  const auto append = [&](const auto& header) {
    Store(std::exchange(at, at + sizeof(header)), header);
  };
  append(*encap.macs);
  append(htons(ipv4 ? ETH_P_IP : ETH_P_IPV6));
  if (ipv4) {
    const iphdr ip = {.ihl = 5,
                      .version = 4,
                      .ttl = FT_TUNNEL_TTL,
                      .protocol = IPPROTO_UDP,
                      .saddr = encoded.tunnel.local[3],
                      .daddr = encoded.tunnel.remote[3]};
    Store(at, ip);
    Store(at + offsetof(iphdr, check), InternetChecksum(at, sizeof(ip)));
    at += sizeof(ip);
  } else {
    append(ip6_hdr{{{htonl(6 << 28), 0, IPPROTO_UDP, FT_TUNNEL_TTL}},
                   std::bit_cast<in6_addr>(encoded.tunnel.local),
                   std::bit_cast<in6_addr>(encoded.tunnel.remote)});
  }
  append(std::array<uint16_t, 4>{0, htons(encap.udp_port)});
  const uint32_t first =
      encap.type == TunnelType::kVxlan ? uint32_t{FT_VXLAN_HAS_KEY} : FirstGeneveWord(encap.option);
  append(std::array{htonl(first), htonl(encap.key << 8)});
  if (encap.option) append(std::array{htonl(encap.option->Header()), htonl(encap.option_data)});
  return encoded;
}

ft_step EncodeObserver(const PacketInContext& context) {
  static_assert(offsetof(ft_observer, target) == offsetof(ft_step, target));
  const auto& [probability, export_id, domain, point] = context.sample;
  const ft_observer observer = {.chance = probability * (UINT32_MAX / UINT16_MAX),
                                .target = FT_TARGET_NONE,
                                .bridge = StableHash(context.bridge),
                                .export_id = export_id,
                                .domain = domain,
                                .point = point};
  ft_step record = {};
  std::memcpy(&record, &observer, sizeof(observer));
  return record;
}

// Each port of a bridge floods to all the others. Given its own port too, and put in one order,
// those lists are all the same and take their room only once.
void MakeFloodsAlike(const Flow& flow, std::vector<ft_step>& steps) {
  constexpr size_t kFewOutputs = 8;
  const auto is_plain = [&](const ft_step& step) {
    return step.target == FT_TARGET_PORT && step.port != Raw(flow.InPort()) && step.index == 0 &&
           (step.edits == 0 || &step == steps.data());
  };
  if (steps.size() <= kFewOutputs || !std::ranges::all_of(steps, is_plain)) return;
  steps.push_back(steps.back());
  steps.back().port = Raw(flow.InPort());
  std::vector<uint16_t> ports;
  ports.reserve(steps.size());
  for (const ft_step& step : steps) ports.push_back(step.port);
  std::ranges::sort(ports);
  for (size_t i = 0; i < steps.size(); ++i) {
    steps[i].port = ports[i];
    steps[i].flags |= FT_NOT_BACK;
  }
}

}  // namespace

absl::Status CanEncodeSteps(const Flow& flow) {
  const Steps& steps = flow.verdict.steps;
  if (std::ranges::count(steps, Step::Target::kMeter, &Step::target) > FT_FLOW_METERS) {
    return absl::UnimplementedError(
        absl::StrCat("the BPF program runs at most ", int{FT_FLOW_METERS}, " meters"));
  }
  for (const Step& step : steps) {
    if (step.target == Step::Target::kController) {
      return absl::UnimplementedError("only the daemon can send to a controller");
    }
    if (step.target == Step::Target::kMeter && &step + step.metered != &steps.back()) {
      return absl::UnimplementedError("a meter applies to only some of its outputs");
    }
    if (step.edit == nullptr) continue;
    if (absl::Status status = CanEncode(*step.edit, flow.key); !status.ok()) return status;
  }
  return absl::OkStatus();
}

std::vector<ft_step> EncodeSteps(const Flow& flow, uint8_t hooks) {
  const auto growth = GrowthByStep(flow.key, flow.verdict.steps);
  bool edited = false;

  std::vector<ft_step> encoded;
  for (const Step& step : flow.verdict.steps) {
    ft_step& out = encoded.emplace_back();
    out.port = Raw(step.port);
    out.target = step.target == Step::Target::kHost ? FT_TARGET_HOST : FT_TARGET_PORT;
    if (step.target == Step::Target::kMeter) {
      out.target = FT_TARGET_METER;
      out.port = step.meter;
    }
    if (step.encap) out.target = FT_TARGET_TUNNEL;
    if (out.target == FT_TARGET_PORT) out.index = step.queue;
    if (step.target == Step::Target::kSample) out.target = FT_TARGET_SAMPLE;
    if (step.target == Step::Target::kStage) out.target = FT_TARGET_STAGE;
    if (step.tuple_from != Step::kSameTuple) {
      out.edits |= FT_EDIT_TUPLE;
      out.tuple_from = step.tuple_from;
    }
    if (step.edit) EncodeEdit(*step.edit, flow.key, out);
    edited |= out.edits != 0;
    if ((out.edits & (FT_EDIT_ADDRESSES | FT_EDIT_PORTS | FT_EDIT_TUPLE)) != 0)
      encoded.front().flags |= FT_CHANGES_CHECKSUM;
    out.growth = growth[encoded.size() - 1];
  }
  MakeFloodsAlike(flow, encoded);
  if (encoded.empty()) encoded.emplace_back().target = FT_TARGET_DROP;
  if (encoded.back().target == FT_TARGET_HOST && !edited) encoded.back().flags |= FT_FALL_THROUGH;

  encoded.front().flags |= hooks;
  encoded.front().segment_flags = ntohs(flow.mask->tcp_flags) & FT_SEGMENT_FLAGS;
  if (encoded.front().segment_flags != 0) encoded.front().flags |= FT_PER_SEGMENT;
  for (const Step& step : flow.verdict.steps) {
    if (step.target == Step::Target::kSample) encoded.push_back(EncodeObserver(*step.packet_in));
    if (!step.encap) continue;
    encoded.push_back(std::bit_cast<ft_step>(EncodeEncap(*step.encap, step.queue)));
    encoded.front().flags |= FT_ENCAPSULATES;
  }
  if (flow.verdict.Longest() != kAnyLength) encoded.front().flags |= FT_CHECKS_LENGTH;
  if ((encoded.front().flags & (FT_ENCAPSULATES | FT_CHECKS_LENGTH)) != 0) {
    encoded.front().longest =
        std::min<uint32_t>(LongestForTunnels(flow.key, flow.verdict.steps), flow.verdict.Longest());
  }
  return encoded;
}

}  // namespace flowtier
