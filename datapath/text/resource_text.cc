// Groups, meters and zones as text, in and out.

#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "datapath/text/action_parser.h"
#include "datapath/text/slices.h"
#include "datapath/text/values.h"
#include "datapath/text/words.h"

namespace flowtier {
namespace {

using text::ForEachItem;
using text::Invalid;
using text::Is;
using text::Item;
using text::ParseInteger;

struct GroupType {
  absl::string_view name;
  GroupSpec::Type type;
};

constexpr GroupType kGroupTypes[] = {{"all", GroupSpec::Type::kAll},
                                     {"select", GroupSpec::Type::kSelect},
                                     {"indirect", GroupSpec::Type::kIndirect},
                                     {"ff", GroupSpec::Type::kFastFailover},
                                     {"fast_failover", GroupSpec::Type::kFastFailover}};

// The items from one `bucket=` to the next.
class BucketParser {
 public:
  absl::Status Add(const Item& item, const PortNames& ports) {
    if (Is(item.key, "bucket_id")) {
      ASSIGN_OR_RETURN(bucket_.id, ParseInteger<uint32_t>(item.value));
    } else if (Is(item.key, "weight")) {
      ASSIGN_OR_RETURN(bucket_.weight, ParseInteger<uint16_t>(item.value));
    } else if (Is(item.key, "watch_port")) {
      ASSIGN_OR_RETURN(bucket_.watch_port, text::ParsePort(item.value, ports));
      if (bucket_.watch_port == kNoPort) bucket_.watch_port.reset();
    } else if (Is(item.key, "watch_group")) {
      if (!Is(item.value, "any")) {
        ASSIGN_OR_RETURN(bucket_.watch_group, ParseInteger(item.value, kMaxGroupId));
      }
    } else {
      return AddAction(item, ports);
    }
    return settings_.Note(item);
  }

  // A bucket that says nothing is more likely a slip than a wish to drop its share of the packets.
  absl::StatusOr<Bucket> Finish() && {
    if (has_actions_) return std::move(bucket_);
    return Invalid("it has no actions; is 'bucket=' there twice? To drop, write actions=drop");
  }

 private:
  absl::Status AddAction(const Item& item, const PortNames& ports) {
    has_actions_ = true;
    if (Is(item.key, "actions")) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Actions more, text::ParseActionList(item.text, ports));
    bucket_.actions.insert(bucket_.actions.end(), more.begin(), more.end());
    drops_ |= Is(item.key, "drop");
    if (drops_ && !bucket_.actions.empty()) return Invalid("'drop' must be the only action");
    return absl::OkStatus();
  }

  Bucket bucket_;
  text::Settings settings_;
  bool has_actions_ = false;
  bool drops_ = false;
};

absl::Status AddHashField(const Item& item, GroupSpec& group) {
  ASSIGN_OR_RETURN(const FieldInfo* field, text::FindTarget(item.key));
  FieldBits mask = {.value = field->AllOnes()};
  if (item.text != item.key) {
    ASSIGN_OR_RETURN(mask, text::ParseBits(*field, item.value, {}));
  }
  group.hash_fields.push_back({field->id, 0, mask.value});
  return absl::OkStatus();
}

absl::StatusOr<ResourceSpec> ParseGroup(absl::string_view text, const PortNames& ports) {
  GroupSpec group;
  bool has_id = false;
  bool has_type = false;
  text::Settings settings;
  std::vector<BucketParser> buckets;
  RETURN_IF_ERROR(ForEachItem(text, {"bucket", "actions"}, [&](const Item& item) -> absl::Status {
    if (Is(item.key, "bucket")) {
      buckets.emplace_back();
      return absl::OkStatus();
    }
    if (!buckets.empty()) return buckets.back().Add(item, ports);
    if (Is(item.key, "group_id")) {
      ASSIGN_OR_RETURN(group.id, ParseInteger(item.value, kMaxGroupId));
      has_id = true;
    } else if (Is(item.key, "type")) {
      const GroupType* type = text::Find(kGroupTypes, item.value);
      if (type == nullptr) return Invalid("the types are all, select, indirect and ff");
      group.type = type->type;
      has_type = true;
    } else if (Is(item.key, "selection_method")) {
      if (!Is(item.value, "hash") && !Is(item.value, "dp_hash"))
        return Invalid("the methods are hash and dp_hash");
    } else if (Is(item.key, "selection_method_param")) {
      ASSIGN_OR_RETURN(group.hash_basis, ParseInteger<uint64_t>(item.value));
    } else if (Is(item.key, "fields")) {
      return ForEachItem(item.value, {},
                         [&](const Item& field) { return AddHashField(field, group); });
    } else {
      return text::UnknownOption(
          item.key,
          {"group_id", "type", "selection_method", "selection_method_param", "fields", "bucket"},
          {"command_bucket_id"});
    }
    return settings.Note(item);
  }));
  if (!has_id || !has_type) return Invalid("a group needs group_id= and type=, before its buckets");
  for (BucketParser& parser : buckets) {
    absl::StatusOr<Bucket> bucket = std::move(parser).Finish();
    RETURN_IF_ERROR(
        WithContext(bucket.status(), absl::StrCat("bucket ", group.buckets.size() + 1)));
    group.buckets.push_back(*std::move(bucket));
  }
  RETURN_IF_ERROR(Validate(group));
  return group;
}

absl::StatusOr<ResourceSpec> ParseMeter(absl::string_view text) {
  MeterSpec meter;
  int units = 0;
  int bands = 0;
  text::Settings settings;
  RETURN_IF_ERROR(ForEachItem(text, {"band", "bands"}, [&](const Item& item) -> absl::Status {
    if (Is(item.key, "meter")) {
      ASSIGN_OR_RETURN(meter.id, ParseInteger(item.value, kMaxMeterId));
    } else if (item.IsFlag("kbps") || item.IsFlag("pktps")) {
      meter.packets = item.IsFlag("pktps");
      ++units;
    } else if (Is(item.key, "type")) {
      if (!Is(item.value, "drop") || ++bands > 1)
        return Invalid("only one band is supported, of type drop");
    } else if (Is(item.key, "rate")) {
      ASSIGN_OR_RETURN(meter.rate, ParseInteger<uint32_t>(item.value));
    } else if (Is(item.key, "burst_size")) {
      ASSIGN_OR_RETURN(meter.burst, ParseInteger<uint32_t>(item.value));
    } else if (Is(item.key, "band") || Is(item.key, "bands")) {
      return absl::OkStatus();
    } else if (!item.IsFlag("burst") && !item.IsFlag("stats")) {
      return text::UnknownOption(item.key,
                                 {"meter", "kbps", "pktps", "band", "type", "rate", "burst_size"},
                                 {"prec_level"});
    }
    return settings.Note(item);
  }));
  if (units != 1) return Invalid("a meter needs one of kbps and pktps");
  RETURN_IF_ERROR(Validate(meter));
  return meter;
}

absl::StatusOr<ResourceSpec> ParseZone(absl::string_view text) {
  ZoneSpec zone;
  text::Settings settings;
  bool has_id = false;
  RETURN_IF_ERROR(ForEachItem(text, {}, [&](const Item& item) -> absl::Status {
    if (Is(item.key, "zone")) {
      ASSIGN_OR_RETURN(zone.id, ParseInteger<uint16_t>(item.value));
      has_id = true;
    } else if (Is(item.key, "limit")) {
      ASSIGN_OR_RETURN(zone.limit, ParseInteger<uint32_t>(item.value));
    } else if (const PhaseInfo* phase = text::Find(kPhases, item.key)) {
      ASSIGN_OR_RETURN(zone.timeouts[phase - kPhases.data()], ParseInteger<uint32_t>(item.value));
    } else {
      std::vector<absl::string_view> known = {"zone", "limit"};
      text::AppendNames(kPhases, known);
      return text::UnknownOption(item.key, known);
    }
    return settings.Note(item);
  }));
  if (!has_id) return Invalid("say which zone, as in zone=1");
  return zone;
}

struct ResourceFormatter {
  std::string operator()(const GroupSpec& group) const {
    std::string out =
        absl::StrCat("group_id=", group.id,
                     ",type=", std::ranges::find(kGroupTypes, group.type, &GroupType::type)->name);
    if (!group.hash_fields.empty() || group.hash_basis != 0) out += ",selection_method=hash";
    if (group.hash_basis != 0) absl::StrAppend(&out, ",selection_method_param=", group.hash_basis);
    const auto hashed = [](std::string* list, const FieldBits& bits) {
      const FieldInfo& field = Describe(bits.field);
      absl::StrAppend(
          list, field.name,
          bits.mask == field.AllOnes() ? "" : "=" + text::FormatValue(field, bits.mask));
    };
    if (!group.hash_fields.empty())
      absl::StrAppend(&out, ",fields(", absl::StrJoin(group.hash_fields, ",", hashed), ")");
    for (const Bucket& bucket : group.buckets) {
      out += ",bucket=";
      if (bucket.id) absl::StrAppend(&out, "bucket_id:", *bucket.id, ",");
      if (bucket.weight != 1) absl::StrAppend(&out, "weight:", bucket.weight, ",");
      if (bucket.watch_port) absl::StrAppend(&out, "watch_port:", Raw(*bucket.watch_port), ",");
      if (bucket.watch_group) absl::StrAppend(&out, "watch_group:", *bucket.watch_group, ",");
      absl::StrAppend(&out, "actions=", FormatActions(bucket.actions));
    }
    return out;
  }

  std::string operator()(MeterSpec meter) const {
    return absl::StrCat("meter=", meter.id, meter.packets ? ",pktps" : ",kbps",
                        meter.burst != 0 ? ",burst" : "", ",band=type=drop,rate=", meter.rate,
                        meter.burst != 0 ? absl::StrCat(",burst_size=", meter.burst) : "");
  }

  std::string operator()(const ZoneSpec& zone) const {
    std::string out = absl::StrCat("zone=", zone.id);
    if (zone.limit != 0) absl::StrAppend(&out, ",limit=", zone.limit);
    for (size_t phase = 0; phase < kPhases.size(); ++phase) {
      if (zone.timeouts[phase] != 0)
        absl::StrAppend(&out, ",", kPhases[phase].name, "=", zone.timeouts[phase]);
    }
    return out;
  }

  std::string operator()(const MirrorSpec& mirror) const { return text::FormatMirror(mirror); }
  std::string operator()(const ExportSpec& spec) const { return text::FormatExport(spec); }
};

}  // namespace

absl::StatusOr<ResourceSpec> ParseResource(ResourceKind kind, absl::string_view text,
                                           const PortNames& ports) {
  switch (kind) {
    case ResourceKind::kGroup:
      return ParseGroup(text, ports);
    case ResourceKind::kMeter:
      return ParseMeter(text);
    case ResourceKind::kMirror:
      return text::ParseMirror(text, ports);
    case ResourceKind::kExport:
      return text::ParseExport(text);
    case ResourceKind::kZone:
      break;
  }
  return ParseZone(text);
}

std::string FormatResource(const ResourceSpec& spec) {
  return std::visit(ResourceFormatter(), spec);
}

}  // namespace flowtier
