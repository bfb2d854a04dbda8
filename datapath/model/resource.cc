#include "datapath/model/resource.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "datapath/base/status_macros.h"
#include "datapath/model/rule.h"

namespace flowtier {
namespace {

absl::Status Refusal(const auto&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::Status Validate(const Bucket& bucket, GroupSpec::Type type) {
  using enum GroupSpec::Type;
  const bool watches = bucket.watch_port || bucket.watch_group;
  if (type == kFastFailover && !watches) {
    return absl::InvalidArgumentError("fast failover needs a watch_port or watch_group");
  }
  if (watches && type != kFastFailover && type != kSelect) {
    return absl::InvalidArgumentError("only select and fast-failover groups can watch");
  }
  if (bucket.weight != 1 && type != kSelect) {
    return absl::InvalidArgumentError("only a select group has weights");
  }
  return ValidateBucket(bucket.actions);
}

}  // namespace

absl::Status Validate(const GroupSpec& group) {
  if (group.id > kMaxGroupId) return Refusal("the last group is ", kMaxGroupId);
  if (group.buckets.size() > kMaxBuckets)
    return Refusal("a group has at most ", kMaxBuckets, " buckets");
  if (group.type == GroupSpec::Type::kIndirect && group.buckets.size() != 1) {
    return Refusal("an indirect group has exactly one bucket");
  }
  if (group.type != GroupSpec::Type::kSelect &&
      (!group.hash_fields.empty() || group.hash_basis != 0)) {
    return Refusal("only a select group hashes");
  }
  absl::flat_hash_set<uint32_t> ids;
  for (int number = 1; const Bucket& bucket : group.buckets) {
    if (bucket.id && !ids.insert(*bucket.id).second)
      return Refusal("two buckets have the id ", *bucket.id);
    RETURN_IF_ERROR(WithContext(Validate(bucket, group.type), absl::StrCat("bucket ", number++)));
  }
  return absl::OkStatus();
}

absl::Status Validate(const MeterSpec& meter) {
  constexpr uint64_t kLongestBurst = 86400;
  if (meter.id == 0 || meter.id > kMaxMeterId) {
    return absl::InvalidArgumentError(absl::StrCat("meters are numbered from 1 to ", kMaxMeterId));
  }
  if (meter.rate == 0) return absl::InvalidArgumentError("a meter needs a rate above zero");
  if (meter.burst > kLongestBurst * meter.rate) {
    return absl::InvalidArgumentError("a burst may be at most a day's worth of the rate");
  }
  return absl::OkStatus();
}

absl::Status Validate(const MirrorSpec& mirror) {
  constexpr uint16_t kLastVlan = 4095;
  if (mirror.output.empty() == (mirror.output_vlan == 0))
    return Refusal("a mirror needs either an output port or an output VLAN");
  if (mirror.ingress.size() > FT_MAX_PORTS || mirror.egress.size() > FT_MAX_PORTS ||
      mirror.vlans.size() > kLastVlan + 1)
    return Refusal("a mirror names more ports or VLANs than there can be");
  if (std::ranges::count(mirror.ingress, mirror.output) +
          std::ranges::count(mirror.egress, mirror.output) !=
      0)
    return Refusal("a mirror cannot copy its own output, nor a port without a name");
  if (mirror.output_vlan > kLastVlan ||
      std::ranges::any_of(mirror.vlans, [](uint16_t vlan) { return vlan > kLastVlan; }))
    return Refusal("the last VLAN is ", kLastVlan);
  return absl::OkStatus();
}

absl::StatusOr<ExportSpec::Collector> ExportSpec::Collector::Parse(absl::string_view text) {
  absl::string_view host = text;
  uint32_t port = 0;
  bool sound = true;
  if (absl::StrContains(text, "]:") || std::ranges::count(text, ':') == 1) {
    host = text.substr(0, text.rfind(':'));
    sound = absl::SimpleAtoi(text.substr(host.size() + 1), &port) && port - 1 < UINT16_MAX;
  }
  if (absl::ConsumePrefix(&host, "[")) sound &= absl::ConsumeSuffix(&host, "]");
  const std::optional<IpAddress> address = IpAddress::Parse(std::string(host));
  if (sound && address && !address->IsUnspecified())
    return Collector{*address, static_cast<uint16_t>(port)};
  return Refusal("the collector '", absl::CHexEscape(text.substr(0, 64)),
                 "' is not an IP address, with or without a UDP port");
}

std::string ExportSpec::Collector::Text() const {
  if (port == 0) return address.Text();
  return absl::StrCat(address.IsIpv4() ? address.Text() : "[" + address.Text() + "]", ":", port);
}

absl::Status Validate(const ExportSpec& spec) {
  constexpr size_t kMostCollectors = 8;
  constexpr uint32_t kLongestInterval = 3600;
  if (spec.collectors.empty() || spec.collectors.size() > kMostCollectors)
    return Refusal("an export needs 1 to ", kMostCollectors, " collectors");
  if (spec.interval > kLongestInterval)
    return Refusal("the interval is at most ", kLongestInterval, " seconds");
  if (spec.protocol == ExportSpec::Protocol::kIpfix)
    return spec.agent ? Refusal("only sFlow has an agent address") : absl::OkStatus();
  if (spec.observation_domain != 0 || spec.observation_point != 0)
    return Refusal("only IPFIX has an observation domain and point");
  return absl::OkStatus();
}

}  // namespace flowtier
