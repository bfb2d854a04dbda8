#include "controller/frontend/grpc/decode.h"

#include <algorithm>
#include <array>
#include <optional>

#include "controller/config/errors.h"
#include "datapath/base/status_macros.h"
#include "datapath/base/two_stages.h"
#include "proto/codec.h"
#include "proto/known_fields.h"
#include "proto/scratch.h"

namespace flowtier {
namespace {

using Put = Transaction::Put;

absl::Status RefuseUnknown(const google::protobuf::Message& message) {
  return WithReason(RefuseUnknownFields(message), "UNKNOWN_FIELD");
}

absl::StatusOr<Transaction::Scope> DecodeScope(const v1::Reconcile& reconcile) {
  const auto has = [&](v1::EntityKind kind) {
    return std::ranges::count(reconcile.kinds(), kind) > 0;
  };
  if (reconcile.kinds().empty() || has(v1::ENTITY_KIND_UNSPECIFIED)) {
    return InvalidError("reconcile must list the kinds that it covers");
  }
  Transaction::Scope scope = {has(v1::ENTITY_KIND_BRIDGE), has(v1::ENTITY_KIND_PORT),
                              has(v1::ENTITY_KIND_RULE)};
  scope.every_owner = reconcile.every_owner();
  for (const int each : reconcile.kinds()) {
    if (const auto kind = DecodeResourceKind(static_cast<v1::EntityKind>(each)); kind.ok())
      scope.resources.insert(*kind);
  }
  for (const std::string& bridge : reconcile.bridges()) scope.within.insert(BridgeName(bridge));
  return scope;
}

const v1::Rule* RuleToPut(const v1::Update& update) {
  const v1::Entity& entity = update.has_insert() ? update.insert() : update.upsert();
  return entity.has_rule() ? &entity.rule() : nullptr;
}

// What can be made of an update before its turn has come.
struct Prepared {
  absl::Status known;
  std::optional<RuleSpec> rule;  // Unset if it has none to put, or one that names a port or is bad.
};

Prepared Prepare(const v1::Update& update, bool all_known = false) {
  const auto no_names = [](absl::string_view) { return std::optional<PortNumber>(); };
  Prepared prepared = {all_known ? absl::OkStatus() : RefuseUnknown(update)};
  const v1::Rule* message = RuleToPut(update);
  if (message == nullptr) return prepared;
  if (auto rule = DecodeRule(*message, no_names); rule.ok()) prepared.rule = *std::move(rule);
  return prepared;
}

// Only so many, since each may be a hundred times the size of its update.
std::vector<Prepared> PrepareFirst(const v1::WriteRequest& request, bool all_known) {
  constexpr int kMost = 1 << 14;
  const int count = std::min(request.updates_size(), kMost);
  std::vector<Prepared> first;
  first.reserve(count);
  for (int i = 0; i < count; ++i) first.push_back(Prepare(request.updates(i), all_known));
  return first;
}

class Stager {
 public:
  Stager(Transaction& transaction, std::string writer)
      : transaction_(transaction), writer_(std::move(writer)) {}

  absl::Status Stage(const v1::WriteRequest& request, std::vector<Prepared> first = {}) {
    for (auto next = first.begin(); const v1::Update& update : request.updates()) {
      Prepared prepared = next != first.end() ? std::move(*next++) : Prepare(update);
      RETURN_IF_ERROR(WithIndex(Stage(update, prepared), index_));
      ++index_;
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Stage(const v1::Update& update, Prepared& prepared) {
    RETURN_IF_ERROR(prepared.known);
    if (update.owner().empty()) return Apply(update, prepared.rule);
    RETURN_IF_ERROR(transaction_.ActAs(update.owner()));
    RETURN_IF_ERROR(Apply(update, prepared.rule));
    return transaction_.ActAs(writer_);
  }

  absl::Status Apply(const v1::Update& update, std::optional<RuleSpec>& rule) {
    if (update.has_insert()) return PutEntity(update.insert(), Put::kInsert, rule);
    if (update.has_upsert()) return PutEntity(update.upsert(), Put::kUpsert, rule);
    if (update.has_delete_()) return DeleteEntity(update.delete_());
    if (update.has_delete_selected()) return DeleteSelected(update.delete_selected());
    return InvalidError("the update is empty");
  }

  absl::Status PutEntity(const v1::Entity& entity, Put put, std::optional<RuleSpec>& rule) {
    if (entity.has_bridge()) {
      ASSIGN_OR_RETURN(BridgeSpec bridge, DecodeBridgeSpec(entity.bridge()));
      return transaction_.PutBridge(std::move(bridge), put);
    }
    if (entity.has_port()) {
      ASSIGN_OR_RETURN(PortSpec port, DecodePortSpec(entity.port()));
      return transaction_.PutPort(std::move(port), put, index_);
    }
    if (const std::optional<ResourceRef> ref = RefOf(entity)) {
      const std::string bridge = BridgeName(ref->bridge);
      ASSIGN_OR_RETURN(ResourceSpec spec,
                       DecodeResource(entity, PortsOf(transaction_.Staged(), bridge)));
      return transaction_.PutResource(bridge, std::move(spec), put);
    }
    if (!entity.has_rule()) return InvalidError("the entity is empty");
    const std::string bridge = BridgeName(entity.rule().bridge());
    if (!rule) {
      ASSIGN_OR_RETURN(rule, DecodeRule(entity.rule(), PortsOf(transaction_.Staged(), bridge)));
    }
    return transaction_.PutRule(bridge, *std::move(rule), put);
  }

  absl::Status DeleteEntity(const v1::Entity& entity) {
    if (entity.has_bridge()) return transaction_.DeleteBridge(entity.bridge().name());
    if (entity.has_port()) return transaction_.DeletePort(entity.port().name());
    if (const std::optional<ResourceRef> ref = RefOf(entity)) {
      return transaction_.DeleteResource(
          {ref->kind, entity.has_zone() ? "" : BridgeName(ref->bridge), ref->id});
    }
    if (!entity.has_rule()) return InvalidError("the entity is empty");
    v1::Rule key = entity.rule();
    key.clear_actions();  // They may name a port that is gone.
    const std::string bridge = BridgeName(key.bridge());
    ASSIGN_OR_RETURN(const RuleSpec rule, DecodeRule(key, PortsOf(transaction_.Staged(), bridge)));
    return transaction_.DeleteRule(bridge, rule);
  }

  absl::Status DeleteSelected(const v1::Selector& selector) {
    if (selector.has_ports()) return transaction_.DeletePorts(DecodePortSelector(selector.ports()));
    if (selector.has_resources()) {
      ASSIGN_OR_RETURN(const ResourceKind kind, DecodeResourceKind(selector.resources().kind()));
      return transaction_.DeleteResources(kind, BridgeName(selector.resources().bridge()));
    }
    if (!selector.has_rules()) return InvalidError("the selector is empty");
    const std::string bridge = BridgeName(selector.rules().bridge());
    ASSIGN_OR_RETURN(const RuleFilter filter,
                     DecodeSelector(selector.rules(), PortsOf(transaction_.Staged(), bridge)));
    return transaction_.DeleteRules(bridge, filter);
  }

  Transaction& transaction_;
  const std::string writer_;
  size_t index_ = 0;
};

absl::Status StageMore(Stager& stager, absl::Span<const std::string> more) {
  struct Part {
    v1::WriteRequest* request;
    std::vector<Prepared> updates;
  };
  std::array<Scratch<v1::WriteRequest>, kBatchesAtOnce> scratches;
  const auto prepare = [&, count = size_t{0}](absl::Span<const std::string> one) mutable {
    v1::WriteRequest& request = scratches[count++ % kBatchesAtOnce].Next();
    request.ParseFromString(one[0]);
    return Part{&request, PrepareFirst(request, SurelyHasNoUnknownFields(one[0]))};
  };
  absl::Status status;
  InTwoStages(more, 1, prepare, [&](absl::Span<const std::string> /*bytes*/, Part& part) {
    status = stager.Stage(*part.request, std::move(part.updates));
    part.request->clear_updates();
    if (part.request->ByteSizeLong() != 0) {
      status.Update(InvalidError("only a stream's first message may have options"));
    }
    return status.ok();
  });
  return status;
}

std::string OwnerOf(const v1::WriteRequest& request) {
  return request.owner().empty() ? "cli" : request.owner();
}

// Everything but the updates, which are checked one by one so that an error has an index.
v1::WriteRequest OptionsOf(v1::WriteRequest request) {
  request.clear_updates();
  return request;
}

}  // namespace

absl::StatusOr<ResourceKind> DecodeResourceKind(v1::EntityKind kind) {
  if (kind < v1::ENTITY_KIND_GROUP || kind > v1::EntityKind_MAX)
    return InvalidError("the kind must be group, meter, zone, mirror or export");
  return static_cast<ResourceKind>(kind - v1::ENTITY_KIND_GROUP);
}

PortFilter DecodePortSelector(const v1::PortSelector& selector) {
  return {BridgeName(selector.bridge()), {selector.labels().begin(), selector.labels().end()}};
}

absl::StatusOr<WriteOptions> DecodeWriteOptions(const v1::WriteRequest& first) {
  RETURN_IF_ERROR(RefuseUnknown(OptionsOf(first)));
  return DecodeKnownOptions(first);
}

WriteOptions DecodeKnownOptions(const v1::WriteRequest& first) {
  WriteOptions options = {.owner = OwnerOf(first),
                          .request_id = first.request_id(),
                          .validate_only = first.validate_only(),
                          .force = first.force(),
                          .every_owner = first.reconcile().every_owner()};
  if (first.has_expected_revision()) options.expected_revision = first.expected_revision();
  return options;
}

absl::Status StageKnownUpdates(Transaction& transaction, const v1::WriteRequest& request) {
  return Stager(transaction, OwnerOf(request))
      .Stage(request, PrepareFirst(request, /*all_known=*/true));
}

absl::Status StageWrite(Transaction& transaction, const v1::WriteRequest& first,
                        const std::vector<std::string>& more) {
  Stager stager(transaction, OwnerOf(first));
  RETURN_IF_ERROR(stager.Stage(first));
  RETURN_IF_ERROR(StageMore(stager, more));
  if (!first.has_reconcile()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Transaction::Scope scope, DecodeScope(first.reconcile()));
  return transaction.Reconcile(scope);
}

}  // namespace flowtier
