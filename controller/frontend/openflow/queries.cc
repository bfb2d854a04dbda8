#include "controller/frontend/openflow/queries.h"

#include "controller/frontend/openflow/codec/resources.h"
#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"
#include "proto/version.h"

namespace flowtier::openflow {
namespace {

class Query {
 public:
  Query(Reader& in, Bridge& bridge, Channel& channel, MultipartReply& reply)
      : in_(in),
        bridge_(bridge),
        switch_(bridge.GetSwitch()),
        channel_(channel),
        version_(channel.version),
        reply_(reply) {}

  absl::Status Description() {
    constexpr size_t kTextBytes = 256;
    constexpr size_t kSerialBytes = 32;
    return Add([&](Writer& out) {
      out.Text("flowtier", kTextBytes).Text("flowtier", kTextBytes).Text(kVersion, kTextBytes);
      out.Text("None", kSerialBytes).Text(bridge_.Settings().description, kTextBytes);
    });
  }

  absl::Status Rules(bool nicira, bool aggregate) {
    ASSIGN_OR_RETURN(const Selector selector, ReadSelector(in_, version_, nicira));
    const std::vector<RulePtr> rules = bridge_.Rules(switch_.GetSnapshot().config, selector);
    const absl::Time now = MonotonicNow();
    Counts total;
    for (const RulePtr& rule : rules) {
      const RuleReport report = bridge_.History().Report(*rule, now);
      total += report.counts;
      if (!aggregate)
        RETURN_IF_ERROR(
            Add([&](Writer& out) { WriteRuleStatistics(out, report, version_, nicira); }));
    }
    return aggregate ? Add([&](Writer& out) { WriteAggregate(out, total, rules.size(), version_); })
                     : absl::OkStatus();
  }

  absl::Status Tables(void (*write)(Writer&, const TableDescription&, Version)) {
    if (!in_.Done()) return Refuse(kTableFeaturesFixed, "tables cannot be configured");
    const Config config = switch_.GetConfig();
    const BridgeConfig* bridge = config.FindBridge(bridge_.Name());
    BridgeSettings settings = bridge_.Settings();
    for (uint8_t id = 0; id < kTables && bridge != nullptr; ++id) {
      const auto table = bridge->tables.find(id);
      const auto rules =
          static_cast<uint32_t>(table != bridge->tables.end() ? table->second->Size() : 0);
      RETURN_IF_ERROR(Add([&](Writer& out) {
        write(out, {id, settings.table_names[id], rules, kMaxRules}, version_);
      }));
    }
    return absl::OkStatus();
  }

  absl::Status Ports() {
    ASSIGN_OR_RETURN(const PortNumber wanted, version_ == Version::k15 ? ReadPort() : kNoPort);
    for (const auto& entry : bridge_.Ports()) {
      if (wanted == kNoPort || wanted == entry.first)
        RETURN_IF_ERROR(Add([&](Writer& out) { WritePort(out, entry.second, version_); }));
    }
    return absl::OkStatus();
  }

  absl::Status PortStatistics() {
    ASSIGN_OR_RETURN(const PortNumber wanted, ReadPort());
    const auto is_wanted = [&](const PortConfig& port) {
      return port.spec.bridge == bridge_.Name() && (wanted == kNoPort || wanted == port.number);
    };
    for (const PortView& port : switch_.GetPorts(is_wanted, /*counted=*/true)) {
      RETURN_IF_ERROR(Add([&](Writer& out) {
        WritePortStatistics(out, port.config.number, port.counts, version_);
      }));
    }
    return absl::OkStatus();
  }

  absl::Status Groups(bool nicira) {
    return Resources(ResourceKind::kGroup, nicira || version_ == Version::k15,
                     [&](Writer& out, const ResourceView& group, uint32_t) {
                       WriteGroup(out, std::get<GroupSpec>(group.resource->spec), version_);
                     });
  }

  // Each bucket of an `all` group sees every packet, and the others share them.
  absl::Status GroupStatistics() {
    return Resources(ResourceKind::kGroup, /*has_id=*/true,
                     [&](Writer& out, const ResourceView& view, uint32_t rules) {
                       const auto& group = std::get<GroupSpec>(view.resource->spec);
                       Counts total;
                       for (const Counts counts : view.buckets)
                         group.type == GroupSpec::Type::kAll ? total = counts : total += counts;
                       const size_t start = out.Size();
                       out.Zeros(4)
                           .U32(group.id)
                           .U32(rules)
                           .Zeros(4)
                           .U64(total.packets)
                           .U64(total.bytes)
                           .U64(kUnknownCount);
                       for (const Counts counts : view.buckets)
                         out.U64(counts.packets).U64(counts.bytes);
                       out.SetLength(start, start);
                     });
  }

  absl::Status Meters() {
    return Resources(ResourceKind::kMeter, /*has_id=*/true,
                     [](Writer& out, const ResourceView& meter, uint32_t) {
                       WriteMeter(out, std::get<MeterSpec>(meter.resource->spec));
                     });
  }

  absl::Status MeterStatistics() {
    return Resources(ResourceKind::kMeter, /*has_id=*/true,
                     [](Writer& out, const ResourceView& meter, uint32_t rules) {
                       const size_t start = out.Size();
                       out.U32(meter.resource->key.id)
                           .Zeros(8)
                           .U32(rules)
                           .U64(meter.passed + meter.dropped)
                           .U64(kUnknownCount)
                           .U64(kUnknownCount);
                       out.U64(meter.dropped).U64(kUnknownCount).SetLength(start + 4, start);
                     });
  }

  absl::Status Add(absl::FunctionRef<void(Writer&)> write_entry) {
    if (!reply_.Add(write_entry))
      spdlog::warn("{}: a reply leaves out an entry that is too long for OpenFlow", channel_.name);
    return channel_.Pace();
  }

 private:
  absl::StatusOr<PortNumber> ReadPort() {
    const std::optional<PortNumber> port =
        version_ == Version::k10 ? PortNumber{in_.U16()} : NarrowPort(in_.U32());
    if (in_.Overran()) return Refuse(kBadLength, "a request about ports is cut short");
    if (!port) return Refuse(kBadPort, "a port is out of range");
    return *port;
  }

  // `write` is also told how many rules use each.
  absl::Status Resources(ResourceKind kind, bool has_id,
                         absl::FunctionRef<void(Writer&, const ResourceView&, uint32_t)> write) {
    const uint32_t id = has_id ? in_.U32() : kAllGroups;
    if (in_.Overran())
      return Refuse(kBadLength, "a request about ", ResourceName(kind), "s is cut short");
    const bool wants_all = id == (kind == ResourceKind::kGroup ? kAllGroups : kAllMeters);
    const Switch::Snapshot snapshot = switch_.GetSnapshot();
    bool found = false;
    for (const ResourceView& view : snapshot.resources) {
      const ResourceKey& key = view.resource->key;
      if (key.kind != kind || key.bridge != bridge_.Name() || view.resource->owner != kOwner ||
          !(wants_all || key.id == id))
        continue;
      const auto& uses = snapshot.config.FindBridge(key.bridge)->uses;
      const uint32_t rules = uses && uses->contains({kind, key.id}) ? uses->at({kind, key.id}) : 0;
      RETURN_IF_ERROR(Add([&](Writer& out) { write(out, view, rules); }));
      found = true;
    }
    return found || wants_all || kind == ResourceKind::kGroup
               ? absl::OkStatus()
               : Refuse(kUnknownMeter, "there is no meter ", id);
  }

  Reader& in_;
  Bridge& bridge_;
  Switch& switch_;
  Channel& channel_;
  const Version version_;
  MultipartReply& reply_;
};

}  // namespace

absl::Status Answer(Multipart kind, Reader& in, Bridge& bridge, Channel& channel,
                    MultipartReply& reply) {
  using enum Multipart;
  Query query(in, bridge, channel, reply);
  const bool nicira = kind >= kNxFlows;
  const bool is_10 = channel.version == Version::k10;
  const bool suits_version = nicira ? is_10 : !is_10 || kind <= kQueueStatistics || kind == kPorts;
  if (!suits_version)
    return Refuse(kBadMultipart, "multipart type ", static_cast<int>(kind),
                  " is not of this version");
  switch (kind) {
    case kDescription:
      return query.Description();
    case kFlows:
    case kNxFlows:
      return query.Rules(nicira, /*aggregate=*/false);
    case kAggregate:
    case kNxAggregate:
      return query.Rules(nicira, /*aggregate=*/true);
    case kTables:
      return query.Tables(WriteTableStatistics);
    case kTableFeatures:
      return query.Tables(WriteTableFeatures);
    case kPorts:
      return query.Ports();
    case kPortStatistics:
      return query.PortStatistics();
    case kGroups:
    case kNxGroups:
      return query.Groups(nicira);
    case kGroupStatistics:
    case kNxGroupStatistics:
      return query.GroupStatistics();
    case kGroupFeatures:
    case kNxGroupFeatures:
      return query.Add([](Writer& out) { WriteGroupFeatures(out, kMaxResources); });
    case kMeters:
      return query.Meters();
    case kMeterStatistics:
      return query.MeterStatistics();
    case kMeterFeatures:
      return query.Add([](Writer& out) { WriteMeterFeatures(out, kMaxMeters); });
    default:
      return Refuse(kBadMultipart, "multipart type ", static_cast<int>(kind), " is not supported");
  }
}

}  // namespace flowtier::openflow
