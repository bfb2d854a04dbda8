// `group`: which buckets a packet takes.

#include <algorithm>
#include <array>
#include <utility>

#include "datapath/translate/stage_runner.h"
#include "datapath/translate/translator.h"

namespace flowtier {
namespace {

// The protocol does because a later IPv6 fragment's reads as 44.
bool VariesByFragment(Field id) {
  const FieldInfo& field = Describe(id);
  return id == Field::kIpProto || id == Field::kIpFrag || field.category == Category::kTransport ||
         field.IsDiscovery();
}

}  // namespace

void Translator::Do(action::Group action) {
  using enum GroupSpec::Type;
  basis_.uses_resources = true;
  const std::shared_ptr<const Group> group = FindGroup(action.id);
  if (group == nullptr) return;
  const GroupSpec& spec = group->Spec();
  if (spec.type == kSelect) return Select(*group);
  if (spec.type == kFastFailover) {
    const auto first =
        std::ranges::find_if(spec.buckets, [&](const Bucket& bucket) { return IsLive(bucket); });
    return first != spec.buckets.end() ? RunBucket(spec.id, first - spec.buckets.begin())
                                       : NoBucket(spec);
  }
  if (spec.buckets.empty()) NoBucket(spec);
  for (size_t i = 0; i < spec.buckets.size() && !gave_up_; ++i) RunBucket(spec.id, i);
}

void Translator::NoBucket(const GroupSpec& group) {
  Note([&] { return absl::StrCat("group ", group.id, ": no bucket is live"); });
  verdict_.drop_reason = DropReason::kNoBucket;
}

// A select group's bucket sees the `hash`, or that of the stage `hash_from`.
void Translator::RunBucket(uint32_t id, size_t index, uint8_t hash_from,
                           std::optional<uint32_t> hash) {
  if (Suspended()) return Defer(Deferred::Bucket{id, index}, /*with_rule=*/true);
  basis_.uses_resources = true;
  const std::shared_ptr<const Group> group = FindGroup(id);
  if (group == nullptr || index >= group->Members().size()) return GiveUp();
  const Group::Member& member = group->Members()[index];
  Note([&] {
    return absl::StrCat("group ", id, ": bucket ", index + 1, " of ", group->Members().size());
  });
  dependencies_.buckets.emplace_back(group, &member.counts);
  Fork([&] {
    context_.ActionSet().clear();
    if (hash_from != 0 || hash) context_.SetHashFrom(hash_from);
    if (hash) context_.Metadata().dp_hash = htonl(*hash);
    RunList(member.actions);
  });
}

void Translator::Select(const Group& group) {
  const GroupSpec& spec = group.Spec();
  std::vector<ft_candidate> candidates;
  for (uint32_t i = 0; i < spec.buckets.size(); ++i) {
    const Bucket& bucket = spec.buckets[i];
    if (bucket.weight != 0 && IsLive(bucket))
      candidates.push_back({group.Members()[i].seed, bucket.weight, i});
  }
  if (candidates.empty()) return NoBucket(spec);

  const ft_operation operation = SelectOperation(spec);
  if (!WantsExactFlows(group) && MaySuspend()) {
    Suspend(operation, action::Group{spec.id});
    frozen_->candidates = std::move(candidates);
    return;
  }
  spec.hash_fields.empty() ? ConsultEnds()
                           : context_.Consult(std::bit_cast<FlowKey>(operation.select.keep));
  const auto [bucket, hash] = StageRunner::Select(context_.Now().seen, operation, candidates);
  RunBucket(spec.id, bucket, 0, hash);
}

// flower has no stages, and only a connection tells which of a stage's packets deserve a filter. So
// where flower comes first, packets that have no connection get a flow for each hash.
bool Translator::WantsExactFlows(const Group& group) const {
  const Pipeline::Port* port = pipeline_.FindPort(ingress_);
  const std::optional<TierKind> pin = verdict_.Pin();
  const bool flower =
      pin ? pin == TierKind::kHw || pin == TierKind::kTc : port != nullptr && port->flower_first;
  bool tracks = false;
  for (size_t i = 0; flower && i < group.Members().size(); ++i) {
    ForEachAction<action::Ct>(group.Members()[i].actions,
                              [&](const action::Ct& /*ct*/) { tracks = true; });
  }
  return flower && depth_ == 0 && !tracks;
}

// It hashes the headers as tables see them. Metadata is the same for all the flow's packets.
ft_operation Translator::SelectOperation(const GroupSpec& group) {
  const TranslationContext::Headers& now = context_.Now();
  ft_operation operation = MakeOperation(FT_SELECT);
  operation.tuple_from = operation.key_from = now.seen_from;
  operation.marks_from = now.marks_from;
  ft_select_operation& select = operation.select;
  select.basis = ft_mix(group.hash_basis, 1);
  select.whole_key = !group.hash_fields.empty();

  FlowKey hashed = group.hash_fields.empty() ? ~FlowKey() : FlowKey();
  for (const auto& [id, value, mask] : group.hash_fields) {
    const FieldInfo& field = Describe(id);
    // All the fragments of a datagram must take one bucket.
    if (VariesByFragment(id) && context_.Has(Prerequisite::kIp) && context_.IsFragment()) continue;
    if (field.IsMetadata()) {
      const FieldValue bits = context_.Read(id, mask & field.AllOnes());
      select.basis =
          ft_mix_number(select.basis, absl::Uint128High64(bits), absl::Uint128Low64(bits));
    } else if (context_.Has(field.prerequisite)) {
      hashed |= field.Place(mask & field.AllOnes());
    }
  }
  const FlowKey fixed = now.overwritten | Describe(Field::kInPort).Mask();
  select.keep = hashed & ~fixed;
  select.set = hashed & fixed & now.seen;
  return operation;
}

// What ft_hash_ends reads.
void Translator::ConsultEnds() {
  using enum Field;
  const auto read = [&](auto... fields) { (context_.Read(fields), ...); };
  if (!context_.Has(Prerequisite::kIp)) return read(kEthSrc, kEthDst);
  read(kIpv4Src, kIpv4Dst, kIpv6Src, kIpv6Dst);
  if (!context_.IsFragment()) read(kIpProto, kTpSrc, kTpDst);
}

std::shared_ptr<const Group> Translator::FindGroup(uint32_t id) const {
  const auto& groups = place_.bridge->resources.OrDefault().groups;
  const auto found = groups.find(id);
  return found != groups.end() ? found->second : nullptr;
}

void Translator::Do(const action::Bundle& bundle) {
  const auto live = std::ranges::find_if(bundle.members, [&](PortNumber it) { return IsLive(it); });
  const PortNumber port = live != bundle.members.end() ? *live : kNoPort;
  Note([&] {
    return port != kNoPort ? absl::StrCat("bundle: port ", Raw(port)) : "bundle: none is live";
  });
  if (!bundle.to) return Do(action::Output{port});
  context_.Write({bundle.to->field, FieldValue{Raw(port)} << bundle.to->offset, bundle.to->Mask()});
}

bool Translator::IsLive(PortNumber number) {
  basis_.depends_on_port_set = true;
  const auto port = place_.bridge->ports.find(number);
  return port != place_.bridge->ports.end() && pipeline_.FindPort(port->second)->IsLive();
}

// A group is live while one of its buckets is.
bool Translator::IsLive(const Bucket& bucket, int depth) {
  if (!bucket.watch_port && !bucket.watch_group) return true;
  if (IsLive(bucket.watch_port.value_or(kNoPort))) return true;

  const std::shared_ptr<const Group> group =
      bucket.watch_group ? FindGroup(*bucket.watch_group) : nullptr;
  if (group == nullptr || gave_up_) return false;
  if (depth == kMostTurnsBack || ++searches_ > kMostSearches) GiveUp();
  return std::ranges::any_of(group->Spec().buckets,
                             [&](const Bucket& inner) { return IsLive(inner, depth + 1); });
}

}  // namespace flowtier
