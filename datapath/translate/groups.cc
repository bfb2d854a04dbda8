// `group`: which buckets a packet takes.

#include <algorithm>
#include <array>
#include <utility>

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

  std::optional<uint64_t> hash;
  const auto run = [&](size_t index) {
    const Group::Member& member = group->Members()[index];
    Note([&] {
      return absl::StrCat("group ", spec.id, ": bucket ", index + 1, " of ", spec.buckets.size());
    });
    dependencies_.buckets.emplace_back(group, &member.counts);
    Fork([&] {
      if (hash) context_.Metadata().dp_hash = *hash >> 32;
      RunList(member.actions);
    });
  };
  const auto live = [&](const Bucket& bucket) { return IsLive(bucket); };

  std::optional<size_t> chosen;
  if (spec.type == kSelect) {
    chosen = group->Select(hash.emplace(HashFor(spec)), live);
  } else if (spec.type == kFastFailover) {
    const auto first = std::ranges::find_if(spec.buckets, live);
    if (first != spec.buckets.end()) chosen = first - spec.buckets.begin();
  } else if (!spec.buckets.empty()) {
    for (size_t i = 0; i < spec.buckets.size() && !gave_up_; ++i) run(i);
    return;
  }
  if (chosen) return run(*chosen);
  Note([&] { return absl::StrCat("group ", spec.id, ": no bucket is live"); });
  verdict_.drop_reason = DropReason::kNoBucket;
}

std::shared_ptr<const Group> Translator::FindGroup(uint32_t id) const {
  const auto& groups = place_.bridge->resources.OrDefault().groups;
  const auto found = groups.find(id);
  return found != groups.end() ? found->second : nullptr;
}

// A group is live while one of its buckets is.
bool Translator::IsLive(const Bucket& bucket, int depth) {
  if (!bucket.watch_port && !bucket.watch_group) return true;
  basis_.depends_on_port_set = true;
  const auto& ports = place_.bridge->ports;
  const auto port = ports.find(bucket.watch_port.value_or(kNoPort));
  if (port != ports.end() && pipeline_.FindPort(port->second)->up) return true;

  const std::shared_ptr<const Group> group =
      bucket.watch_group ? FindGroup(*bucket.watch_group) : nullptr;
  if (group == nullptr || gave_up_) return false;
  if (depth == kMostTurnsBack || ++searches_ > kMostSearches) GiveUp();
  return std::ranges::any_of(group->Spec().buckets,
                             [&](const Bucket& inner) { return IsLive(inner, depth + 1); });
}

// It has no secret seed, so that flows stay where they are across restarts, and hosts agree.
uint64_t Translator::HashFor(const GroupSpec& group) {
  using enum Field;
  uint64_t hash = ft_mix(group.hash_basis, 1);
  const auto mix = [&](FieldValue value) {
    hash = ft_mix(ft_mix(hash, absl::Uint128High64(value)), absl::Uint128Low64(value));
  };
  // All the fragments of a datagram must take one bucket.
  const auto read = [&](Field field, FieldValue mask = absl::Uint128Max()) -> FieldValue {
    if (VariesByFragment(field) && context_.Has(Prerequisite::kIp) && context_.IsFragment())
      return 0;
    return context_.Read(field, mask & Describe(field).AllOnes());
  };
  for (const FieldBits& bits : group.hash_fields) mix(read(bits.field, bits.mask));
  if (!group.hash_fields.empty()) return hash;

  // The two ends go in sorted, so that both directions of a connection take one bucket.
  using End = std::pair<FieldValue, FieldValue>;
  std::array<End, 2> ends;
  if (context_.Has(Prerequisite::kIp)) {
    mix(read(kIpProto));
    ends = {End(read(kIpv4Src) | read(kIpv6Src), read(kTpSrc)),
            End(read(kIpv4Dst) | read(kIpv6Dst), read(kTpDst))};
  } else {
    ends = {End(read(kEthSrc), 0), End(read(kEthDst), 0)};
  }
  std::ranges::sort(ends);
  for (const auto& [address, port] : ends) {
    mix(address);
    mix(port);
  }
  return hash;
}

}  // namespace flowtier
