#include "datapath/model/resource.h"

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"
#include "datapath/model/rule.h"

namespace flowtier {
namespace {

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
  const auto invalid = [](const auto&... parts) {
    return absl::InvalidArgumentError(absl::StrCat(parts...));
  };
  if (group.id > kMaxGroupId) return invalid("the last group is ", kMaxGroupId);
  if (group.buckets.size() > kMaxBuckets)
    return invalid("a group has at most ", kMaxBuckets, " buckets");
  if (group.type == GroupSpec::Type::kIndirect && group.buckets.size() != 1) {
    return invalid("an indirect group has exactly one bucket");
  }
  if (group.type != GroupSpec::Type::kSelect &&
      (!group.hash_fields.empty() || group.hash_basis != 0)) {
    return invalid("only a select group hashes");
  }
  absl::flat_hash_set<uint32_t> ids;
  for (int number = 1; const Bucket& bucket : group.buckets) {
    if (bucket.id && !ids.insert(*bucket.id).second)
      return invalid("two buckets have the id ", *bucket.id);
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

}  // namespace flowtier
