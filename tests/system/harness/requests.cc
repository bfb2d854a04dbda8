#include "tests/system/harness/requests.h"

#include <optional>

#include "datapath/text/rule_text.h"
#include "proto/codec.h"
#include "tests/system/harness/must.h"

namespace flowtier {

v1::Entity RuleOf(const std::string& text, const std::string& bridge) {
  v1::Entity entity;
  *entity.mutable_rule() = EncodeRule(Must(ParseRule(text)));
  entity.mutable_rule()->set_bridge(bridge);
  return entity;
}

v1::Entity PortOf(const std::string& device, const PortOptions& options) {
  v1::Entity entity;
  v1::Port& port = *entity.mutable_port();
  port.set_name(device);
  port.set_bridge(options.bridge);
  port.set_number(options.number);
  port.mutable_device()->set_hook(options.hook);
  port.mutable_device()->set_fail_mode(options.fail_mode);
  port.mutable_device()->set_zero_copy(options.zero_copy);
  return entity;
}

v1::Entity BridgeOf(const std::string& name) {
  v1::Entity entity;
  entity.mutable_bridge()->set_name(name);
  return entity;
}

v1::Entity PatchOf(const std::string& name, const std::string& peer, const std::string& bridge,
                   uint32_t number) {
  v1::Entity entity = PortOf(name, {.number = number, .bridge = bridge});
  entity.mutable_port()->mutable_patch()->set_peer(peer);
  return entity;
}

v1::Entity ResourceOf(const std::string& text, const PortNames& ports) {
  const auto* resource = std::ranges::find_if(
      kResources, [&](const ResourceInfo& each) { return text.starts_with(each.name); });
  return EncodeResource(Must(ParseResource(resource->kind, text, ports)), "");
}

v1::Update Insert(const v1::Entity& entity) {
  v1::Update update;
  *update.mutable_insert() = entity;
  return update;
}

v1::Update Upsert(const v1::Entity& entity) {
  v1::Update update;
  *update.mutable_upsert() = entity;
  return update;
}

v1::Update Delete(const v1::Entity& entity) {
  v1::Update update;
  *update.mutable_delete_() = entity;
  return update;
}

v1::Update DeleteRules(const std::string& filter) {
  v1::Update update;
  *update.mutable_delete_selected()->mutable_rules() =
      EncodeSelector(Must(ParseRuleFilter(filter)));
  return update;
}

v1::WriteRequest Batch(const std::vector<v1::Update>& updates, const std::string& owner) {
  v1::WriteRequest request;
  request.set_owner(owner);
  request.mutable_updates()->Add(updates.begin(), updates.end());
  return request;
}

v1::WriteRequest ReplaceRules(const std::string& text, const std::string& owner) {
  v1::WriteRequest request = Batch({}, owner);
  request.mutable_reconcile()->add_kinds(v1::ENTITY_KIND_RULE);
  for (const RuleLine& line : Must(ParseRuleFile(text, "rules"))) {
    *request.add_updates()->mutable_upsert()->mutable_rule() = EncodeRule(line.rule);
  }
  return request;
}

v1::WriteRequest ReplaceAll(const Pipelines& pipelines) {
  v1::WriteRequest request;
  for (const auto& [kind, text] : {std::pair(ResourceKind::kGroup, pipelines.groups),
                                   std::pair(ResourceKind::kMeter, pipelines.meters)}) {
    request.mutable_reconcile()->add_kinds(EncodeKind(kind));
    for (const ResourceLine& line : Must(ParseResourceFile(kind, text, ResourceName(kind)))) {
      *request.add_updates() = Upsert(EncodeResource(line.spec, ""));
    }
  }
  request.MergeFrom(ReplaceRules(pipelines.rules));
  for (const auto& [bridge, rules] : pipelines.other_bridges) {
    v1::WriteRequest more = ReplaceRules(rules);
    for (v1::Update& update : *more.mutable_updates())
      update.mutable_upsert()->mutable_rule()->set_bridge(bridge);
    request.MergeFrom(more);
  }
  return request;
}

v1::ExplainRequest ExplainFrame(uint32_t in_port, const std::vector<uint8_t>& frame) {
  v1::ExplainRequest request;
  request.mutable_in_port()->set_number(in_port);
  request.set_frame(frame.data(), frame.size());
  return request;
}

std::string Canonical(const std::string& text) { return FormatRule(Must(ParseRule(text))); }

std::string TextOf(const v1::Rule& rule) {
  const auto no_names = [](absl::string_view) { return std::optional<PortNumber>(); };
  return FormatRule(Must(DecodeRule(rule, no_names)));
}

}  // namespace flowtier
