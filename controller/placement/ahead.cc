#include "controller/placement/ahead.h"

#include <linux/if_ether.h>

#include <algorithm>

#include "controller/placement/policy.h"
#include "datapath/translate.h"

namespace flowtier {
namespace {

using Values = absl::InlinedVector<int, 3>;

// Of the fields that a flow may need beyond its rule's. In all others, the usual value is zero.
constexpr std::array kOpenFields = {Field::kEthType, Field::kIpProto, Field::kIpTtl};

Values UsualValues(Field field, const FlowKey& key) {
  if (field == Field::kEthType) return {ETH_P_IP, ETH_P_IPV6, ETH_P_ARP};
  if (field == Field::kIpTtl) return {64};
  if (!Meets(key, Prerequisite::kIp)) return {};
  return {IPPROTO_TCP, IPPROTO_UDP,
          Meets(key, Prerequisite::kIpv4) ? int{IPPROTO_ICMP} : IPPROTO_ICMPV6};
}

}  // namespace

bool AheadFlows::AnyRoom(PortId port) const {
  return std::ranges::any_of(tiers_.Slots(), [&](const TierSlot& slot) {
    return slot.tier != nullptr && AdmitsAtOnce(slot.tier->RoomFor(port));
  });
}

bool AheadFlows::Offloads(PortId port) const {
  const Tier* hw = tiers_.Find(TierKind::kHw);
  return hw != nullptr && hw->RoomFor(port).place != nullptr;
}

bool AheadFlows::HasPlace(const Flow& flow) const {
  return std::ranges::any_of(tiers_.Candidates(flow), [&](const Tier* tier) {
    return AdmitsAtOnce(tier->RoomFor(flow.InPort())) && tier->HasRoom(flow).ok();
  });
}

void AheadFlows::Make(const RulePtr& rule, PortId port, absl::FunctionRef<void(FlowPtr)> visit) {
  if (pipeline_.FindPort(port) == nullptr || !AnyRoom(port)) return;
  Match match = rule->spec.match;
  match.value.in_port = htons(Raw(port));
  match.mask.in_port = 0xffff;
  bool made = false;
  if (!Offloads(port)) {
    Make(rule, match.value, match.mask, /*refine=*/false, [&](FlowPtr flow) {
      made = true;
      visit(std::move(flow));
    });
  }
  if (!made && pipeline_.FindPort(port)->refine != nullptr) {
    Make(rule, match.value, match.mask, /*refine=*/true, visit);
  }
}

void AheadFlows::Make(const RulePtr& rule, const FlowKey& key, const FlowKey& region, bool refine,
                      absl::FunctionRef<void(FlowPtr)> visit) {
  std::optional<Verdict> verdict = TranslateRegion(pipeline_, key, region, overlaps_);
  if (!verdict) return;
  // A rule for any port also matches the one that it sends to, but nobody means that.
  const bool wanted = std::ranges::count(verdict->rules, rule) != 0 &&
                      (!verdict->steps.empty() || verdict->drop_reason != DropReason::kIngressPort);
  const PortId port{ntohs(key.in_port)};
  FlowKey mask = verdict->consulted;
  if (wanted && refine) {
    mask = pipeline_.FindPort(port)->refine(key, *verdict) | Describe(Field::kEthType).Mask();
  }
  // With a usual value in place of zero, such as a TTL, the rule may yet be reached.
  for (const Field open : kOpenFields) {
    const FieldInfo& field = Describe(open);
    if (field.Get(mask & ~region) == 0) continue;
    for (const int value : UsualValues(open, key)) {
      Make(rule, key | field.Place(value), region | field.Mask(), refine, visit);
    }
    return;
  }

  if (!wanted || (!refine && verdict->Pin() == TierKind::kTc)) return;
  Flow flow = {key, masks_.Spare(port, mask), *std::move(verdict), /*ahead=*/true};
  if (flow.mask == nullptr || !HasPlace(flow)) return;
  visit(std::make_shared<const Flow>(std::move(flow)));
}

std::optional<Verdict> AheadFlows::Retranslate(const Flow& flow) {
  std::optional<Verdict> verdict = TranslateRegion(pipeline_, flow.key, *flow.mask, overlaps_);
  if (!verdict || !flow.mask->Covers(verdict->consulted)) return std::nullopt;
  // A flow that is too wide for flower would keep its packets from ever reaching it.
  const MaskRefiner refine = pipeline_.FindPort(flow.InPort())->refine;
  const bool for_flower = Offloads(flow.InPort()) || verdict->Pin() == TierKind::kTc;
  if (for_flower && refine != nullptr &&
      (flow.mask->eth_type == 0 || !flow.mask->Covers(refine(flow.key, *verdict)))) {
    return std::nullopt;
  }
  return verdict;
}

}  // namespace flowtier
