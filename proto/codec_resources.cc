// Resources, to the API's messages and back.

#include "proto/codec_parts.h"

namespace flowtier {
namespace {

absl::StatusOr<Bucket> DecodeBucket(const v1::Group::Bucket& message, PortResolver resolve) {
  Bucket bucket;
  if (message.has_id()) bucket.id = message.id();
  if (message.has_watch_group()) bucket.watch_group = message.watch_group();
  if (message.has_weight()) {
    ASSIGN_OR_RETURN(bucket.weight, Narrow<uint16_t>("weight", message.weight()));
  }
  if (message.has_watch_port()) {
    ASSIGN_OR_RETURN(bucket.watch_port,
                     At("watch_port", DecodePort(message.watch_port(), resolve)));
  }
  ASSIGN_OR_RETURN(bucket.actions, DecodeActions(message.actions(), resolve));
  return bucket;
}

absl::StatusOr<ResourceSpec> DecodeGroup(const v1::Group& message, PortResolver resolve) {
  if (message.type() == v1::Group::TYPE_UNSPECIFIED || !v1::Group::Type_IsValid(message.type())) {
    return Invalid("the group's type is not set, or unknown");
  }
  GroupSpec group = {.id = message.id(),
                     .type = static_cast<GroupSpec::Type>(message.type()),
                     .hash_basis = message.hash_basis(),
                     .method = static_cast<GroupSpec::Method>(message.method())};
  for (const v1::Group::Bucket& each : message.buckets()) {
    absl::StatusOr<Bucket> bucket = DecodeBucket(each, resolve);
    if (!bucket.ok()) return AtIndex("buckets", group.buckets.size(), bucket.status());
    group.buckets.push_back(*std::move(bucket));
  }
  for (v1::FieldBits each : message.hash_fields()) {
    if (!each.has_value()) each.mutable_value()->set_number(0);
    ASSIGN_OR_RETURN(const FieldBits bits, At("hash_fields", DecodeBits(each, resolve)));
    if (bits.value != 0) return Invalid("hash_fields: a value must be 0");
    group.hash_fields.push_back(bits);
  }
  RETURN_IF_ERROR(Validate(group));
  return group;
}

absl::StatusOr<ResourceSpec> DecodeMeter(const v1::Meter& message) {
  const MeterSpec meter = {message.id(), message.unit() == v1::Meter::UNIT_PACKETS, message.rate(),
                           message.burst()};
  RETURN_IF_ERROR(Validate(meter));
  return meter;
}

absl::StatusOr<ResourceSpec> DecodeZone(const v1::Zone& message) {
  ZoneSpec zone = {.limit = message.limit()};
  ASSIGN_OR_RETURN(zone.id, Narrow<uint16_t>("zone", message.id()));
  for (const v1::Zone::Timeout& timeout : message.timeouts()) {
    const size_t phase = timeout.phase() - 1;
    if (phase >= kPhases.size()) return Invalid("a timeout's phase is not set, or unknown");
    if (std::exchange(zone.timeouts[phase], timeout.seconds()) != 0)
      return Invalid(kPhases[phase].name, " has two timeouts");
  }
  return zone;
}

absl::StatusOr<ResourceSpec> DecodeMirror(const v1::Mirror& message) {
  MirrorSpec mirror = {.id = message.id(),
                       .all = message.all(),
                       .ingress = {message.ingress().begin(), message.ingress().end()},
                       .egress = {message.egress().begin(), message.egress().end()},
                       .output = message.output()};
  for (const uint32_t vlan : message.vlans()) {
    ASSIGN_OR_RETURN(mirror.vlans.emplace_back(), Narrow<uint16_t>("vlans", vlan));
  }
  ASSIGN_OR_RETURN(mirror.output_vlan, Narrow<uint16_t>("output_vlan", message.output_vlan()));
  RETURN_IF_ERROR(Validate(mirror));
  return mirror;
}

absl::StatusOr<ResourceSpec> DecodeExport(const v1::Export& message) {
  if (message.protocol() == v1::Export::PROTOCOL_UNSPECIFIED ||
      !v1::Export::Protocol_IsValid(message.protocol())) {
    return Invalid("the export's protocol is not set, or unknown");
  }
  ExportSpec spec = {.id = message.id(),
                     .protocol = static_cast<ExportSpec::Protocol>(message.protocol()),
                     .sampling = message.sampling(),
                     .interval = message.interval_seconds(),
                     .observation_domain = message.observation_domain(),
                     .observation_point = message.observation_point(),
                     .agent = IpAddress::Parse(message.agent())};
  if (!spec.agent && !message.agent().empty()) return Invalid("agent is not an IP address");
  for (const std::string& text : message.collectors()) {
    ASSIGN_OR_RETURN(spec.collectors.emplace_back(), ExportSpec::Collector::Parse(text));
  }
  RETURN_IF_ERROR(Validate(spec));
  return spec;
}

struct ResourceEncoder {
  const std::string& bridge;
  v1::Entity& entity;

  void operator()(const GroupSpec& group) const {
    v1::Group& message = *entity.mutable_group();
    message.set_bridge(bridge);
    message.set_id(group.id);
    message.set_type(static_cast<v1::Group::Type>(group.type));
    message.set_hash_basis(group.hash_basis);
    message.set_method(static_cast<v1::Group::Method>(group.method));
    for (const FieldBits& bits : group.hash_fields) EncodeBits(bits, *message.add_hash_fields());
    for (const Bucket& bucket : group.buckets) {
      v1::Group::Bucket& out = *message.add_buckets();
      if (bucket.id) out.set_id(*bucket.id);
      if (bucket.weight != 1) out.set_weight(bucket.weight);
      if (bucket.watch_port) out.mutable_watch_port()->set_number(Raw(*bucket.watch_port));
      if (bucket.watch_group) out.set_watch_group(*bucket.watch_group);
      *out.mutable_actions() = EncodeActions(bucket.actions);
    }
  }

  void operator()(MeterSpec meter) const {
    v1::Meter& message = *entity.mutable_meter();
    message.set_bridge(bridge);
    message.set_id(meter.id);
    message.set_unit(meter.packets ? v1::Meter::UNIT_PACKETS : v1::Meter::UNIT_KILOBITS);
    message.set_rate(meter.rate);
    message.set_burst(meter.burst);
  }

  void operator()(const ZoneSpec& zone) const {
    v1::Zone& message = *entity.mutable_zone();
    message.set_id(zone.id);
    message.set_limit(zone.limit);
    for (size_t phase = 0; phase < kPhases.size(); ++phase) {
      if (zone.timeouts[phase] == 0) continue;
      v1::Zone::Timeout& timeout = *message.add_timeouts();
      timeout.set_phase(static_cast<v1::Phase>(phase + 1));
      timeout.set_seconds(zone.timeouts[phase]);
    }
  }

  void operator()(const MirrorSpec& mirror) const {
    v1::Mirror& message = *entity.mutable_mirror();
    message.set_bridge(bridge);
    message.set_id(mirror.id);
    message.set_all(mirror.all);
    for (const std::string& port : mirror.ingress) message.add_ingress(port);
    for (const std::string& port : mirror.egress) message.add_egress(port);
    for (const uint16_t vlan : mirror.vlans) message.add_vlans(vlan);
    if (!mirror.output.empty()) message.set_output(mirror.output);
    if (mirror.output_vlan != 0) message.set_output_vlan(mirror.output_vlan);
  }

  void operator()(const ExportSpec& spec) const {
    v1::Export& message = *entity.mutable_export_();
    message.set_bridge(bridge);
    message.set_id(spec.id);
    message.set_protocol(static_cast<v1::Export::Protocol>(spec.protocol));
    for (const auto& collector : spec.collectors) message.add_collectors(collector.Text());
    message.set_sampling(spec.sampling);
    message.set_interval_seconds(spec.interval);
    message.set_observation_domain(spec.observation_domain);
    message.set_observation_point(spec.observation_point);
    if (spec.agent) message.set_agent(spec.agent->Text());
  }
};

}  // namespace

// These switch over every kind, so that a new one does not compile until each handles it.

v1::EntityKind EncodeKind(ResourceKind kind) {
  switch (kind) {
    case ResourceKind::kGroup:
      return v1::ENTITY_KIND_GROUP;
    case ResourceKind::kMeter:
      return v1::ENTITY_KIND_METER;
    case ResourceKind::kMirror:
      return v1::ENTITY_KIND_MIRROR;
    case ResourceKind::kExport:
      return v1::ENTITY_KIND_EXPORT;
    case ResourceKind::kZone:
      break;
  }
  return v1::ENTITY_KIND_ZONE;
}

std::optional<ResourceRef> RefOf(const v1::Entity& entity) {
  switch (entity.kind_case()) {
    case v1::Entity::kGroup:
      return ResourceRef{ResourceKind::kGroup, entity.group().bridge(), entity.group().id()};
    case v1::Entity::kMeter:
      return ResourceRef{ResourceKind::kMeter, entity.meter().bridge(), entity.meter().id()};
    case v1::Entity::kZone:
      return ResourceRef{ResourceKind::kZone, "", entity.zone().id()};
    case v1::Entity::kMirror:
      return ResourceRef{ResourceKind::kMirror, entity.mirror().bridge(), entity.mirror().id()};
    case v1::Entity::kExport:
      return ResourceRef{ResourceKind::kExport, entity.export_().bridge(), entity.export_().id()};
    case v1::Entity::kBridge:
    case v1::Entity::kPort:
    case v1::Entity::kRule:
    case v1::Entity::KIND_NOT_SET:
      break;
  }
  return std::nullopt;
}

v1::Entity EncodeRef(const ResourceRef& ref) {
  switch (ref.kind) {
    case ResourceKind::kGroup:
      return EncodeResource(GroupSpec{ref.id}, ref.bridge);
    case ResourceKind::kMeter:
      return EncodeResource(MeterSpec{ref.id}, ref.bridge);
    case ResourceKind::kMirror:
      return EncodeResource(MirrorSpec{ref.id}, ref.bridge);
    case ResourceKind::kExport:
      return EncodeResource(ExportSpec{ref.id}, ref.bridge);
    case ResourceKind::kZone:
      break;
  }
  v1::Entity entity;
  entity.mutable_zone()->set_id(ref.id);  // A ZoneSpec would cut a number that is too large.
  return entity;
}

absl::StatusOr<ResourceSpec> DecodeResource(const v1::Entity& entity, PortResolver resolve) {
  const std::optional<ResourceRef> ref = RefOf(entity);
  if (!ref) return Invalid("it is no resource");
  switch (ref->kind) {
    case ResourceKind::kGroup:
      return DecodeGroup(entity.group(), resolve);
    case ResourceKind::kMeter:
      return DecodeMeter(entity.meter());
    case ResourceKind::kMirror:
      return DecodeMirror(entity.mirror());
    case ResourceKind::kExport:
      return DecodeExport(entity.export_());
    case ResourceKind::kZone:
      break;
  }
  return DecodeZone(entity.zone());
}

v1::Entity EncodeResource(const ResourceSpec& spec, const std::string& bridge) {
  v1::Entity entity;
  std::visit(ResourceEncoder{bridge, entity}, spec);
  return entity;
}

}  // namespace flowtier
