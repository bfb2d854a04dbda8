#include "controller/frontend/openflow/staging.h"

#include "controller/config/errors.h"
#include "datapath/base/status_macros.h"

namespace flowtier::openflow {
namespace {

using Put = Transaction::Put;

bool UsesGeneveOption(const RuleSpec& rule) {
  constexpr Field kOption = Field::kTunMetadata0;
  bool uses = rule.match.metadata && rule.match.metadata->mask.tun_metadata0 != 0;
  ForEachAction<action::SetField>(rule.actions,
                                  [&](const auto& set) { uses |= set.bits.field == kOption; });
  ForEachAction<action::Move>(rule.actions, [&](const auto& move) {
    uses |= move.from.field == kOption || move.to.field == kOption;
  });
  return uses;
}

bool Overlap(const Match& a, const Match& b) {
  return a.value.Agrees(b.value, a.mask & b.mask) &&
         (!a.metadata || !b.metadata ||
          a.metadata->value.Agrees(b.metadata->value, a.metadata->mask & b.metadata->mask));
}

// Buckets are inserted and removed at one that a request names. Unset if there is no such bucket.
std::optional<size_t> FindBucket(const std::vector<Bucket>& buckets, uint32_t id) {
  if (id == GroupMod::kFirstBucket) return 0;
  if (id == GroupMod::kLastBucket) return std::max<size_t>(buckets.size(), 1) - 1;
  const auto found = std::ranges::find(buckets, id, &Bucket::id);
  return found != buckets.end() ? std::optional<size_t>(found - buckets.begin()) : std::nullopt;
}

absl::StatusOr<GroupSpec> EditBuckets(const GroupMod& mod, GroupSpec group) {
  std::vector<Bucket>& buckets = group.buckets;
  const bool removes = mod.command == GroupMod::Command::kRemoveBuckets;
  const std::optional<size_t> at = FindBucket(buckets, mod.bucket);
  if (removes && (mod.bucket == GroupMod::kAllBuckets || (at && buckets.empty()))) {
    buckets.clear();
  } else if (!at) {
    return Refuse(kUnknownBucket, "group ", group.id, " has no bucket ", mod.bucket);
  } else if (removes) {
    buckets.erase(buckets.begin() + *at);
  }
  auto place =
      mod.bucket == GroupMod::kLastBucket || removes ? buckets.end() : buckets.begin() + *at;
  for (Bucket bucket : mod.group.buckets) {
    if (std::ranges::count(buckets, bucket.id, &Bucket::id) != 0)
      return Refuse(kBucketExists, "group ", group.id, " has a bucket with that id");
    if (group.type != GroupSpec::Type::kSelect) bucket.weight = Bucket().weight;
    place = buckets.insert(place, std::move(bucket)) + 1;
  }
  return group;
}

class Stager {
 public:
  Stager(Bridge& bridge, Transaction& transaction)
      : bridge_(bridge), name_(bridge.Name()), transaction_(transaction) {}

  template <typename Rare>
  absl::Status operator()(const Boxed<Rare>& mod) {
    return (*this)(*mod);
  }

  absl::Status operator()(const AddFlow& mod) {
    const RuleSpec& rule = mod.rule->spec;
    if (rule.table >= kTables) return Refuse(kFlowNotPermitted, "the last table is ", kTables - 1);
    if ((rule.openflow_flags & kCheckOverlap) != 0) RETURN_IF_ERROR(CheckOverlap(rule));
    const bool resets = (rule.openflow_flags & kResetCounts) != 0;
    const bool has_timer = rule.idle_timeout != 0 || rule.hard_timeout != 0;
    return Replace(mod.rule, resets || has_timer ? Put::kRenew : Put::kUpsert, !resets,
                   /*keeps_age=*/false);
  }

  absl::Status operator()(const ModifyFlows& mod) {
    ASSIGN_OR_RETURN(const std::vector<RulePtr> rules,
                     transaction_.SelectRules(name_, mod.selector.filter));
    if (rules.empty() && mod.may_add) return (*this)(AddFlow{std::make_shared<Rule>(mod.rule)});
    const bool resets = (mod.rule.openflow_flags & kResetCounts) != 0;
    for (const RulePtr& old : rules) {
      RuleSpec rule = old->spec;
      rule.actions = mod.rule.actions;
      if (mod.sets_cookie) rule.cookie = mod.rule.cookie;
      if (rule.table != mod.rule.table)
        RETURN_IF_ERROR(CheckActions(rule.actions, rule.match, rule.table));
      RETURN_IF_ERROR(Replace(std::make_shared<Rule>(std::move(rule)),
                              resets ? Put::kRenew : Put::kUpsert, !resets, /*keeps_age=*/true));
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const DeleteFlows& mod) {
    return DeleteRules(mod.selector.filter,
                       [&](const RuleSpec& rule) { return mod.selector.Keeps(rule); });
  }

  absl::Status operator()(const GroupMod& mod) {
    using enum GroupMod::Command;
    const uint32_t id = mod.group.id;
    if (mod.command == kDelete)
      return Delete(ResourceKind::kGroup, id == kAllGroups ? std::nullopt : std::optional(id));
    const ResourcePtr old = Find({ResourceKind::kGroup, id});
    if (mod.command == kAdd && old != nullptr && !bridge_.IsRestored(old))
      return Refuse(kGroupExists, "group ", id, " exists");
    if (mod.command != kAdd && mod.command != kAddOrModify && old == nullptr)
      return Refuse(kUnknownGroup, "there is no group ", id);
    GroupSpec group = mod.group;
    if (mod.command == kInsertBuckets || mod.command == kRemoveBuckets) {
      ASSIGN_OR_RETURN(group, EditBuckets(mod, std::get<GroupSpec>(old->spec)));
    }
    RETURN_IF_ERROR(WithCode(Validate(group), kInvalidGroup));
    return transaction_.PutResource(name_, std::move(group), Put::kUpsert);
  }

  absl::Status operator()(const MeterMod& mod) {
    using enum MeterMod::Command;
    const uint32_t id = mod.meter.id;
    if (mod.command == kDelete)
      return Delete(ResourceKind::kMeter, id == kAllMeters ? std::nullopt : std::optional(id));
    const ResourcePtr old = Find({ResourceKind::kMeter, id});
    if (mod.command == kAdd && old != nullptr && !bridge_.IsRestored(old))
      return Refuse(kMeterExists, "meter ", id, " exists");
    if (mod.command == kModify && old == nullptr)
      return Refuse(kUnknownMeter, "there is no meter ", id);
    return transaction_.PutResource(name_, mod.meter, Put::kUpsert);
  }

  absl::Status operator()(const PacketOut& packet) const { return CheckNamed(packet.actions); }

 private:
  const BridgeConfig& Staged() const { return *transaction_.Staged().FindBridge(name_); }
  ResourcePtr Find(ResourceId id) const {
    return transaction_.Staged().FindResource({id.first, name_, id.second});
  }

  absl::Status CheckNamed(const Actions& actions) const {
    absl::Status status;
    ForEachResourceNamed(actions, [&](ResourceId id) {
      if (Find(id) != nullptr) return;
      status.Update(Refuse(id.first == ResourceKind::kGroup ? kBadOutGroup : kInvalidMeter,
                           "there is no ", ResourceName(id.first), " ", id.second));
    });
    return status;
  }

  absl::Status CheckOverlap(const RuleSpec& rule) {
    ASSIGN_OR_RETURN(
        const std::vector<RulePtr> others,
        transaction_.SelectRules(name_, {.table = rule.table, .priority = rule.priority}));
    const auto overlaps = [&](const RulePtr& other) {
      return Overlap(rule.match, other->spec.match);
    };
    return std::ranges::any_of(others, overlaps)
               ? Refuse(kOverlap, "the rule overlaps another of its priority")
               : absl::OkStatus();
  }

  absl::Status Replace(const std::shared_ptr<Rule>& fresh, Put put, bool keeps_counts,
                       bool keeps_age) {
    const RuleSpec& rule = fresh->spec;
    if (!Staged().spec.geneve_option && UsesGeneveOption(rule))
      return Refuse(kTlvNotMapped, "tun_metadata0 is not mapped to an option");
    RulePtr old;
    if (absl::Status status = transaction_.PutRule(name_, fresh, put, &old); !status.ok()) {
      RETURN_IF_ERROR(CheckNamed(rule.actions));  // With OpenFlow's code.
      return status;
    }
    if (old == nullptr || (!keeps_counts && !keeps_age)) return absl::OkStatus();
    const RulePtr heir = Staged().FindRule(rule);
    if (heir != old && !transaction_.Base().HasRule(name_, heir))
      bridge_.History().Inherit(heir, old, keeps_counts, keeps_age);
    return absl::OkStatus();
  }

  absl::Status DeleteRules(const RuleFilter& filter,
                           absl::FunctionRef<bool(const RuleSpec&)> goes) {
    ASSIGN_OR_RETURN(const std::vector<RulePtr> rules, transaction_.SelectRules(name_, filter));
    for (const RulePtr& rule : rules) {
      if (goes(rule->spec)) RETURN_IF_ERROR(transaction_.DeleteRule(name_, rule->spec));
    }
    return absl::OkStatus();
  }

  // With no id, all of that kind. The rules that use them go too.
  absl::Status Delete(ResourceKind kind, std::optional<uint32_t> id) {
    if (id && Find({kind, *id}) == nullptr) return absl::OkStatus();
    RETURN_IF_ERROR(id ? transaction_.DeleteResource({kind, name_, *id})
                       : transaction_.DeleteResources(kind, name_));
    if (!Staged().uses || (id && !Staged().uses->contains({kind, *id}))) return absl::OkStatus();
    return DeleteRules({}, [&](const RuleSpec& rule) { return !CheckNamed(rule.actions).ok(); });
  }

  Bridge& bridge_;
  const std::string& name_;
  Transaction& transaction_;
};

}  // namespace

absl::Status Stage(const Mod& mod, Bridge& bridge, Transaction& transaction) {
  if (transaction.Staged().FindBridge(bridge.Name()) == nullptr)
    return NoSuchBridgeError(bridge.Name());
  return std::visit(Stager(bridge, transaction), mod);
}

absl::Status WithCodeFor(const Mod& mod, const absl::Status& status) {
  const bool is_full = absl::IsResourceExhausted(status);
  if (std::holds_alternative<Boxed<PacketOut>>(mod)) return WithCode(status, kBadArgument);
  if (std::holds_alternative<MeterMod>(mod))
    return WithCode(status, is_full ? kOutOfMeters : kMeterFailed);
  if (!std::holds_alternative<GroupMod>(mod))
    return WithCode(status, is_full ? kTableFull : kFlowNotPermitted);
  if (absl::IsPermissionDenied(status)) return WithCode(status, kGroupNotPermitted);
  const bool deletes = std::get<GroupMod>(mod).command == GroupMod::Command::kDelete;
  return WithCode(status, is_full ? kOutOfGroups : deletes ? kChainedGroup : kBadBucket);
}

absl::Status ChangeOptionTable(const Message& message, Bridge& bridge) {
  enum : uint8_t { kAdd, kDelete, kClear };
  Reader in(message.body);
  const uint16_t command = in.U16();
  in.Skip(6);
  std::optional<GeneveOption> named;
  while (!in.Done()) {
    const GeneveOption option = {in.U16(), in.U8()};
    const uint8_t length = in.U8();
    if (in.U32() >> 16 != 0 || named)
      return Refuse(kBadTlvIndex, "only tun_metadata0 is supported");
    if (length != GeneveOption::kBytes - 4)
      return Refuse(kBadTlvLength, "only an option of 4 bytes is supported");
    named = option;
  }
  if (in.Overran()) return Refuse(kBadLength, "a change of options is cut short");
  if (command > kClear) return Refuse(kBadTlvCommand, "a change of options has an unknown command");
  if (!named && command != kClear) return absl::OkStatus();
  return bridge.ChangeSpec([&](Transaction& transaction, BridgeSpec& spec) {
    if (command == kAdd && spec.geneve_option.value_or(*named) != named)
      return Refuse(kTlvAlreadyMapped, "tun_metadata0 is mapped already");
    spec.geneve_option = command == kAdd ? named : std::nullopt;
    if (command == kAdd) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::vector<RulePtr> rules, transaction.SelectRules(spec.name, {}));
    return std::ranges::any_of(rules, UsesGeneveOption, &Rule::spec)
               ? Refuse(kTlvInUse, "rules still use tun_metadata0")
               : absl::OkStatus();
  });
}

void WriteOptionTable(Writer& out, const Bridge& bridge) {
  constexpr uint8_t kDataBytes = GeneveOption::kBytes - 4;
  out.U32(kDataBytes).U16(1).Zeros(10);
  const Config config = bridge.GetSwitch().GetConfig();
  const BridgeConfig* stored = config.FindBridge(bridge.Name());
  if (const auto option = stored != nullptr ? stored->spec.geneve_option : std::nullopt)
    out.U16(option->option_class).U8(option->type).U8(kDataBytes).U32(0);
}

}  // namespace flowtier::openflow
