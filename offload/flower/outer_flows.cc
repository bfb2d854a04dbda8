#include "offload/flower/outer_flows.h"

#include <linux/if_ether.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "datapath/translate/translate.h"
#include "offload/flower/fit.h"

namespace flowtier {
namespace {

// Any host may send to a port with `--remote flow`, so answers that no filter needs are limited.
constexpr size_t kMostIdleAnswers = 4096;

// The bits that all of a tunnel's outer packets have in common.
Match OuterMatch(PortId underlay, const MacAddress& mac, const TunnelSpec& tunnel,
                 IpAddress remote) {
  Match match;
  const auto fix = [&](Field field, FieldValue value) {
    Describe(field).Set(match.value, value);
    match.mask |= Describe(field).Mask();
  };
  const bool ipv4 = remote.IsIpv4();
  fix(Field::kEthType, ipv4 ? ETH_P_IP : ETH_P_IPV6);
  fix(ipv4 ? Field::kIpv4Src : Field::kIpv6Src, remote.Value());
  fix(ipv4 ? Field::kIpv4Dst : Field::kIpv6Dst, tunnel.FixedLocal().Value());
  fix(Field::kIpProto, IPPROTO_UDP);
  fix(Field::kUdpDst, tunnel.UdpPort());
  std::memcpy(match.value.eth_dst, mac.data(), mac.size());
  match.mask |= Describe(Field::kEthDst).Mask();
  match.value.in_port = htons(Raw(underlay));
  match.mask.in_port = UINT16_MAX;
  // They are whole and untagged.
  match.mask.ip_frag = UINT8_MAX;
  std::ranges::fill(match.mask.vlan_tci, UINT16_MAX);
  std::ranges::fill(match.mask.vlan_8021ad, UINT8_MAX);
  return match;
}

bool OnlyGivesToHost(const Verdict& verdict) {
  return !verdict.dependencies && verdict.steps.size() == 1 &&
         verdict.steps[0].target == Step::Target::kHost && !verdict.steps[0].edit;
}

bool Same(const OuterFlows::Answer& a, const OuterFlows::Answer& b) {
  if (!a.ok() || !b.ok()) return a.status() == b.status();
  return (*a)->underlay == (*b)->underlay && (*a)->verdict.rules == (*b)->verdict.rules;
}

}  // namespace

OuterFlows::Answer OuterFlows::Find(const Flow& inner) {
  const Source source = {inner.InPort(), SenderOf(*ports_.at(inner.InPort()).tunnel, inner.key)};
  if (const auto known = answers_.find(source); known != answers_.end()) return known->second;
  if (answers_.size() >= prune_at_) {
    absl::erase_if(answers_, [](const auto& entry) {
      return !entry.second.ok() || entry.second->use_count() == 1;
    });
    prune_at_ = answers_.size() + kMostIdleAnswers;
  }
  return answers_[source] = Translate(source);
}

std::vector<PortId> OuterFlows::SetPipeline(const Pipeline& pipeline) {
  pipeline_ = &pipeline;
  absl::erase_if(answers_, [&](const auto& entry) {
    const auto port = ports_.find(entry.first.first);
    return port == ports_.end() || !port->second.tunnel;
  });
  std::vector<PortId> changed;
  for (auto& [source, answer] : answers_) {
    Answer fresh = Translate(source);
    if (Same(fresh, answer)) continue;
    answer = std::move(fresh);
    changed.push_back(source.first);
  }
  return changed;
}

OuterFlows::Answer OuterFlows::Translate(const Source& source) const {
  const auto& [id, remote] = source;
  const PortState& port = ports_.at(id);
  const auto underlay = std::ranges::find_if(ports_, [&](const auto& other) {
    return !other.second.tunnel && other.second.nic == port.nic &&
           pipeline_->FindPort(other.first) != nullptr;
  });
  if (underlay == ports_.end()) return absl::UnimplementedError("its underlay is not a port");

  const Match outer = OuterMatch(underlay->first, underlay->second.mac, *port.tunnel, remote);
  Verdict verdict = flowtier::Translate(*pipeline_, outer.value).verdict;
  if (!OnlyGivesToHost(verdict) || !outer.mask.Covers(verdict.basis->consulted)) {
    return absl::UnimplementedError(
        absl::StrCat("a NIC would skip the rules of port ", underlay->second.name,
                     ", which do not just give the host every outer packet from ", remote.Text()));
  }
  if (verdict.Pin().value_or(TierKind::kHw) != TierKind::kHw) {
    return absl::UnimplementedError(absl::StrCat("a rule of port ", underlay->second.name,
                                                 " pins its outer packets to ",
                                                 TierName(*verdict.Pin())));
  }
  return std::make_shared<const OuterFlow>(OuterFlow{
      underlay->first, std::move(verdict), kEthHeaderBytes + port.tunnel->Overhead(remote)});
}

}  // namespace flowtier
