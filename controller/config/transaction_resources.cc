// The part of a Transaction that is about resources.

#include <algorithm>

#include "controller/config/errors.h"
#include "controller/config/transaction.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

using Code = absl::StatusCode;

absl::Status InUseError(const ResourceKey& key, absl::string_view user) {
  return Error(Code::kFailedPrecondition, "IN_USE", key.Name(), " is still used by ", user,
               " of bridge '", key.bridge, "'");
}

}  // namespace

absl::Status Transaction::PutResource(const std::string& bridge, ResourceSpec spec, Put put) {
  touches_entities_ = true;
  const ResourceKey key = ResourceKey::Of(bridge, spec);
  if (key.kind != ResourceKind::kZone) {
    RETURN_IF_ERROR(GetBridge(bridge).status());
    bridges_used_.insert(bridge);
  }
  if (const ResourcePtr old = config_.FindResource(key))
    RETURN_IF_ERROR(CheckPut(key.Name(), old->owner, put));
  resources_put_.insert(key);

  // One that ends up as it began is the same one, with its counters.
  ResourcePtr resource = base_.FindResource(key);
  if (resource == nullptr || resource->owner != owner_ || resource->spec != spec) {
    resource = std::make_shared<const Resource>(Resource{key, std::move(spec), owner_});
  }
  config_.resources.Mutable()[key] = std::move(resource);
  return absl::OkStatus();
}

absl::Status Transaction::DeleteResource(const ResourceKey& key) {
  touches_entities_ = true;
  const ResourcePtr old = config_.FindResource(key);
  if (old == nullptr) return Error(Code::kNotFound, "NOT_FOUND", "there is no ", key.Name());
  RETURN_IF_ERROR(CheckOwner(key.Name(), old->owner));
  config_.resources.Mutable().erase(key);
  return absl::OkStatus();
}

absl::Status Transaction::DeleteResources(ResourceKind kind, const std::string& bridge) {
  touches_entities_ = true;
  if (kind != ResourceKind::kZone) RETURN_IF_ERROR(GetBridge(bridge).status());
  std::erase_if(config_.resources.Mutable(), [&](const auto& entry) {
    const auto& [key, resource] = entry;
    return key.kind == kind && (kind == ResourceKind::kZone || key.bridge == bridge) &&
           MayChange(resource->owner);
  });
  return absl::OkStatus();
}

// Groups may name each other in any order, so that waits until now.
absl::Status Transaction::CheckResources() const {
  if (config_.resources.Get() == base_.resources.Get()) return absl::OkStatus();
  const auto& resources = *config_.resources;
  const auto is_meter = [](const auto& entry) { return entry.first.kind == ResourceKind::kMeter; };
  if (resources.size() > kMaxResources ||
      std::ranges::count_if(resources, is_meter) > int64_t{kMaxMeters}) {
    return Error(Code::kResourceExhausted, "LIMIT", "a switch has at most ", kMaxMeters,
                 " meters, and ", kMaxResources, " resources of all kinds together");
  }
  for (const auto& [name, bridge] : config_.bridges) {
    for (const auto& [kind, most] : {std::pair(ResourceKind::kMirror, kMaxMirrors),
                                     std::pair(ResourceKind::kExport, kMaxExports)}) {
      if (std::distance(resources.lower_bound({kind, name, 0}),
                        resources.upper_bound({kind, name, UINT32_MAX})) <=
          static_cast<int64_t>(most))
        continue;
      return Error(Code::kResourceExhausted, "LIMIT", "a bridge has at most ", most, " ",
                   ResourceName(kind), "s");
    }
    if (!bridge->uses) continue;
    for (const auto& [id, rules] : *bridge->uses) {
      const ResourceKey key = {id.first, name, id.second};
      if (!resources.contains(key))
        return InUseError(key, absl::StrCat(rules, rules == 1 ? " rule" : " rules"));
    }
  }
  absl::Status status;
  for (const auto& [user, resource] : resources) {
    if (user.kind != ResourceKind::kGroup) continue;
    const auto check = [&, &user = user](ResourceId id) {
      const ResourceKey key = {id.first, user.bridge, id.second};
      if (resources.contains(key)) return;
      status.Update(base_.FindResource(key) != nullptr ? InUseError(key, user.Name())
                                                       : WithContext(key.Missing(), user.Name()));
    };
    for (const Bucket& bucket : std::get<GroupSpec>(resource->spec).buckets) {
      ForEachResourceNamed(bucket.actions, check);
      if (bucket.watch_group) check({ResourceKind::kGroup, *bucket.watch_group});
    }
  }
  return status;
}

}  // namespace flowtier
