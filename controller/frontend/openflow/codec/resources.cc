#include "controller/frontend/openflow/codec/resources.h"

#include "controller/frontend/openflow/codec/action_types.h"
#include "controller/frontend/openflow/codec/actions.h"
#include "controller/frontend/openflow/codec/match.h"
#include "datapath/base/status_macros.h"

namespace flowtier::openflow {
namespace {

enum BucketProperty : uint8_t { kWeight, kWatchPort, kWatchGroup };

// Open vSwitch's property of a group, which it has under Netronome's number.
constexpr uint32_t kNetronome = 0x0000154d;
constexpr uint32_t kSelectionMethod = 1;
constexpr size_t kMethodBytes = 16;
constexpr std::array<absl::string_view, 3> kMethods = {"", "hash", "dp_hash"};

enum MeterFlag : uint8_t { kKilobits = 1, kPackets = 2, kBurst = 4, kStatistics = 8 };
constexpr uint16_t kDropBand = 1;

// OpenFlow 1.0 has Nicira's copy of 1.5's messages.
bool HasBucketIds(Version version) { return version == Version::k10 || version == Version::k15; }

absl::Status SetWatchPort(uint32_t wide, Bucket& bucket) {
  const std::optional<PortNumber> port = NarrowPort(wide);
  if (port == kNoPort || port == kControllerPort)
    return absl::OkStatus();  // The second is always live.
  if (!port || (port > kMaxPortNumber && port != kLocalPort))
    return Refuse(kBadWatch, "a watched port is out of range");
  bucket.watch_port = port;
  return absl::OkStatus();
}

absl::StatusOr<Bucket> ReadBucket(Reader& list, Version version, uint32_t index, bool weighted) {
  Reader in(list.Bytes(size_t{list.U16()} - 2));
  Bucket bucket = {.id = index};
  uint32_t watch_port = WidePort(kNoPort);
  uint32_t watch_group = kAnyGroup;
  absl::string_view actions;
  if (HasBucketIds(version)) {
    const uint16_t length = in.U16();
    bucket.id = in.U32();
    actions = in.Bytes(length);
    while (!in.Done()) {
      auto [type, value] = in.NextTlv();
      if (type == kWeight) bucket.weight = value.U16();
      if (type == kWatchPort) watch_port = value.U32();
      if (type == kWatchGroup) watch_group = value.U32();
      if (type > kWatchGroup || value.Overran())
        return Refuse(kBadProperty, "a bucket has a bad property");
    }
  } else {
    bucket.weight = in.U16();
    watch_port = in.U32();
    watch_group = in.U32();
    in.Skip(4);
    actions = in.Rest();
  }
  if (list.Overran() || in.Overran() || bucket.id > kMaxGroupId)
    return Refuse(kBadBucket, "a bucket is malformed");
  if (!weighted && bucket.weight == 0) bucket.weight = 1;
  RETURN_IF_ERROR(SetWatchPort(watch_port, bucket));
  if (watch_group != kAnyGroup) bucket.watch_group = watch_group;
  ASSIGN_OR_RETURN(bucket.actions, ReadActions(actions, version));
  return bucket;
}

// Each field has its mask as its value.
absl::Status ReadSelectionMethod(Reader& list, GroupSpec& group) {
  auto [type, in] = list.NextTlv();
  if (type != kExperimenter || in.U32() != kNetronome || in.U32() != kSelectionMethod)
    return Refuse(kBadProperty, "a group's property is not supported");
  in.Skip(4);
  const absl::string_view name = in.Bytes(kMethodBytes);
  const auto* method = std::ranges::find(kMethods, name.substr(0, name.find('\0')));
  group.hash_basis = in.U64();
  if (list.Overran() || in.Overran() || method == kMethods.end())
    return Refuse(kBadProperty, "the selection methods are hash and dp_hash");
  group.method = static_cast<GroupSpec::Method>(method - kMethods.begin());
  while (!in.Done()) {
    const FieldHeader header = FieldHeader::Read(in);
    ASSIGN_OR_RETURN(const FieldInfo* field, header.Find(kBadField));
    group.hash_fields.push_back(
        {field->id, 0, in.Number(header.length) >> header.Shift() & field->AllOnes()});
  }
  return in.Overran() ? Refuse(kBadProperty, "a group's fields are cut short") : absl::OkStatus();
}

void WriteBucket(Writer& out, const Bucket& bucket, uint32_t index, bool weighted,
                 Version version) {
  const size_t start = out.Size();
  const uint32_t watch_port = WidePort(bucket.watch_port.value_or(kNoPort));
  if (HasBucketIds(version)) {
    out.U32(0).U32(bucket.id.value_or(index));
    WriteActions(out, bucket.actions, version);
    out.SetLength(start + 2, start + 8);
    if (weighted) out.Property(kWeight, [&] { out.U16(bucket.weight); });
    if (bucket.watch_port) out.Property(kWatchPort, [&] { out.U32(watch_port); });
    if (bucket.watch_group) out.Property(kWatchGroup, [&] { out.U32(*bucket.watch_group); });
  } else {
    out.U16(0)
        .U16(weighted ? bucket.weight : 0)
        .U32(watch_port)
        .U32(bucket.watch_group.value_or(kAnyGroup))
        .Zeros(4);
    WriteActions(out, bucket.actions, version);
  }
  out.SetLength(start, start);
}

void WriteSelectionMethod(Writer& out, const GroupSpec& group) {
  out.Property(kExperimenter, [&] {
    out.U32(kNetronome).U32(kSelectionMethod).Zeros(4);
    out.Text(kMethods[static_cast<size_t>(group.method)], kMethodBytes).U64(group.hash_basis);
    for (const auto& [field, value, mask] : group.hash_fields) {
      const FieldHeader header = FieldHeader::Of(field, Version::k15);
      header.Write(out);
      const bool is_whole = mask == Describe(field).AllOnes();
      out.Number(is_whole ? absl::Uint128Max() : mask, header.length);
    }
  });
}

}  // namespace

absl::StatusOr<GroupMod> ReadGroupMod(const Message& message) {
  using enum GroupMod::Command;
  Reader in(message.body);
  GroupMod mod = {static_cast<GroupMod::Command>(in.U16())};
  GroupSpec& group = mod.group;
  const uint8_t type = in.U8();
  in.Skip(1);
  group.id = in.U32();
  size_t length = in.Left();
  if (HasBucketIds(message.version)) {
    length = in.U16();
    in.Skip(2);
    mod.bucket = in.U32();
  }
  Reader buckets(in.Bytes(length));
  if (in.Overran()) return Refuse(kBadLength, "a group mod is cut short");
  const bool edits_buckets = mod.command == kInsertBuckets || mod.command == kRemoveBuckets;
  if (mod.command > kDelete && mod.command != kAddOrModify &&
      !(edits_buckets && HasBucketIds(message.version)))
    return Refuse(kBadGroupCommand, "a group mod has an unknown command");
  if (mod.command == kDelete) return mod;
  if (type >= static_cast<int>(GroupSpec::Type::kFastFailover))
    return Refuse(kBadGroupType, "a group has an unknown type");
  group.type = static_cast<GroupSpec::Type>(type + 1);
  while (!buckets.Done()) {
    const bool weighted = edits_buckets || group.type == GroupSpec::Type::kSelect;
    ASSIGN_OR_RETURN(Bucket bucket,
                     ReadBucket(buckets, message.version, group.buckets.size(), weighted));
    group.buckets.push_back(std::move(bucket));
  }
  while (!in.Done()) RETURN_IF_ERROR(ReadSelectionMethod(in, group));
  return mod;
}

absl::StatusOr<MeterMod> ReadMeterMod(const Message& message) {
  Reader in(message.body);
  const uint16_t command = in.U16();
  const uint16_t flags = in.U16();
  MeterMod mod = {static_cast<MeterMod::Command>(command),
                  {.id = in.U32(), .packets = (flags & kPackets) != 0}};
  if (in.Overran()) return Refuse(kBadLength, "a meter mod is cut short");
  if (command > static_cast<int>(MeterMod::Command::kDelete))
    return Refuse(kBadMeterCommand, "a meter mod has an unknown command");
  if (mod.command == MeterMod::Command::kDelete) return mod;
  if (mod.meter.id == 0 || mod.meter.id > kMaxMeterId)
    return Refuse(kInvalidMeter, "meters are numbered from 1 to ", kMaxMeterId);
  if (flags >= 2 * kStatistics || (mod.meter.packets && (flags & kKilobits) != 0))
    return Refuse(kBadMeterFlags, "a meter has bad flags");
  auto [type, band] = in.NextTlv();
  mod.meter.rate = band.U32();
  if (const uint32_t burst = band.U32(); (flags & kBurst) != 0) mod.meter.burst = burst;
  if (in.Overran() || band.Overran() || type != kDropBand)
    return Refuse(kBadBand, "a meter needs a band that drops");
  if (!in.Done()) return Refuse(kOutOfBands, "a meter has only one band");
  RETURN_IF_ERROR(WithCode(Validate(mod.meter), kBadRate));
  return mod;
}

void WriteGroup(Writer& out, const GroupSpec& group, Version version) {
  const size_t start = out.Size();
  out.U16(0).U8(static_cast<int>(group.type) - 1).Zeros(1).U32(group.id);
  if (HasBucketIds(version)) out.Zeros(8);
  for (uint32_t index = 0; const Bucket& bucket : group.buckets)
    WriteBucket(out, bucket, index++, group.type == GroupSpec::Type::kSelect, version);
  if (HasBucketIds(version)) {
    out.SetLength(start + 8, start + 16);
    if (group.method != GroupSpec::Method::kDefault) WriteSelectionMethod(out, group);
  }
  out.SetLength(start, start);
}

void WriteGroupFeatures(Writer& out, uint32_t most_groups) {
  constexpr uint32_t kEveryType = 0xf;
  constexpr uint32_t kWeightsLivenessAndChaining = 0x7;
  uint32_t actions = 0;
  for (const uint16_t type : kActions13) actions |= 1U << type;
  out.U32(kEveryType).U32(kWeightsLivenessAndChaining);
  for (int type = 0; type < 4; ++type) out.U32(most_groups);
  for (int type = 0; type < 4; ++type) out.U32(actions);
}

void WriteMeter(Writer& out, const MeterSpec& meter) {
  const size_t start = out.Size();
  out.U16(0)
      .U16((meter.packets ? kPackets : kKilobits) | (meter.burst != 0 ? kBurst : 0) | kStatistics)
      .U32(meter.id);
  out.Tlv(kDropBand, [&] { out.U32(meter.rate).U32(meter.burst); });
  out.SetLength(start, start);
}

void WriteMeterFeatures(Writer& out, uint32_t most_meters) {
  out.U32(most_meters)
      .U32(1 << kDropBand)
      .U32(kKilobits | kPackets | kBurst | kStatistics)
      .U8(1)
      .Zeros(3);
}

}  // namespace flowtier::openflow
