#include "datapath/translate/translate.h"

#include <netinet/in.h>

#include <algorithm>

#include "datapath/translate/stage_runner.h"
#include "datapath/translate/translator.h"

namespace flowtier {
namespace {

const Actions& FromTheFirstTable() {
  static const auto* const kStart = new Actions{action::GotoTable{0}};
  return *kStart;
}

void AppendEdit(const Edit& edit, const FlowKey& key, Actions& actions) {
  FlowKey left = edit.mask;
  for (const FieldInfo& field : HeaderFields()) {
    const FieldValue mask = field.Get(left);
    if (mask == 0 || !Meets(key, field.prerequisite)) continue;
    actions.emplace_back(action::SetField{{field.id, field.Get(edit.value), mask}});
    field.Set(left, 0);
  }
  actions.insert(actions.end(), edit.vlan_pops, action::PopVlan{});
  for (const Edit::Tag& tag : edit.vlan_pushes) {
    actions.emplace_back(action::PushVlan{ntohs(tag.tpid)});
    actions.emplace_back(
        action::SetField{{Field::kVlanTci, ntohs(tag.tci) | FT_VLAN_PRESENT, 0xffff}});
  }
}

void AppendEncap(const Encap& encap, Actions& actions) {
  const auto set = [&](Field field, FieldValue value) {
    actions.emplace_back(action::SetField{{field, value, Describe(field).AllOnes()}});
  };
  set(Field::kTunId, encap.key);
  set(encap.remote.IsIpv4() ? Field::kTunDst : Field::kTunIpv6Dst, encap.remote.Value());
  if (encap.option) set(Field::kTunMetadata0, encap.option_data);
}

// Leaves out the fields that stay as they are.
Edit Difference(const Edit& before, Edit after, const FlowKey& key) {
  for (const FieldInfo& field : HeaderFields()) {
    if (Meets(key, field.prerequisite) && field.Get(before.value) == field.Get(after.value))
      field.Set(after.mask, 0);
  }
  return after;
}

Actions ActionsOf(const Stage& stage) {
  if (const auto* ct = std::get_if<action::Ct>(&stage.subject)) return {*ct};
  if (const auto* group = std::get_if<action::Group>(&stage.subject)) return {*group};
  return {};
}

}  // namespace

Translation Translate(const Pipeline& pipeline, const Upcall& packet,
                      std::vector<TableVisit>* trace) {
  const FlowKey& key = packet.key;
  const Pipeline::Port* port = pipeline.FindPort(PortId{ntohs(key.in_port)});
  if (port == nullptr) {
    return {{.drop_reason = DropReason::kUnknownIngress, .basis = Share({})},
            Describe(Field::kInPort).Mask()};
  }
  Translator translator(pipeline, *port->bridge, port->number, packet);
  translator.Trace(trace);
  if (port->patch)
    translator.MakeUncacheable(
        "it comes in by a patch port, so its flow belongs to the port before");
  Verdict verdict = translator.Run(FromTheFirstTable());
  const bool refine = port->refine != nullptr && !verdict.IsStaged();
  const FlowKey mask = refine ? port->refine(key, verdict) : verdict.basis->consulted;
  return {std::move(verdict), mask, translator.MetCt(), translator.TakeTracked()};
}

Translation Resume(const Pipeline& pipeline, const StagePtr& stage, const Upcall& packet,
                   const FlowKey& key, std::vector<TableVisit>* trace) {
  const Pipeline::Port& port = *pipeline.FindPort(stage->in_port);
  Translator translator(pipeline, *port.bridge, port.number, packet);
  translator.Trace(trace);
  Verdict verdict = translator.Resume(stage, key);
  const FlowKey mask = verdict.basis->consulted;
  return {std::move(verdict), mask, translator.MetCt(), translator.TakeTracked()};
}

Translation Flatten(const Pipeline& pipeline, const FlowKey& key) {
  StageRunner runner;
  const Upcall packet = {.key = key, .runner = &runner, .in_one_stage = true};
  runner.Start(pipeline.GetState(), packet);
  return Translate(pipeline, packet);
}

std::optional<Verdict> Retranslate(const Pipeline& pipeline, const Flow& flow) {
  if (pipeline.FindPort(flow.InPort()) == nullptr) return std::nullopt;
  const Verdict& old = flow.verdict;
  Translation fresh = old.OwnStage() != nullptr
                          ? Resume(pipeline, old.dependencies->stage, {flow.key}, flow.key)
                      : old.IsFlattened() ? Flatten(pipeline, flow.key)
                                          : Translate(pipeline, flow.key);
  if (!flow.mask->Covers(fresh.mask) || fresh.verdict.Uncacheable() != nullptr ||
      fresh.verdict.IsFlattened() != old.IsFlattened()) {
    return std::nullopt;
  }
  return std::move(fresh.verdict);
}

void Relearn(const Pipeline& pipeline, const Flow& flow, uint64_t order, absl::Time now) {
  if (order == 0 || !flow.verdict.Learns() || pipeline.FindPort(flow.InPort()) == nullptr) return;
  const Upcall packet = {.key = flow.key, .now = now, .sighting = {order, /*replayed=*/true}};
  if (const StagePtr& stage = flow.verdict.dependencies->stage) {
    Resume(pipeline, stage, packet, flow.key);
  } else {
    Translate(pipeline, packet);
  }
}

std::optional<Verdict> TranslateRegion(const Pipeline& pipeline, const FlowKey& key,
                                       const FlowKey& region, Classifier::Overlaps& overlaps) {
  const Pipeline::Port* port = pipeline.FindPort(PortId{ntohs(key.in_port)});
  if (port == nullptr) return std::nullopt;
  const Upcall packet = {key};
  Translator translator(pipeline, *port->bridge, port->number, packet);
  translator.Span(region, overlaps);
  Verdict verdict = translator.Run(FromTheFirstTable());
  if (translator.Split() || verdict.Uncacheable() != nullptr) return std::nullopt;
  return verdict;
}

Verdict TranslateAround(const Pipeline& pipeline, const FlowKey& key, const FlowKey& region,
                        Pivot& pivot) {
  const Pipeline::Port& port = *pipeline.FindPort(PortId{ntohs(key.in_port)});
  const Upcall packet = {key};
  Translator translator(pipeline, *port.bridge, port.number, packet);
  translator.TurnOn(pivot, region);
  Verdict verdict = translator.Run(FromTheFirstTable());
  if (const auto own = std::ranges::find(verdict.rules, pivot.rule); own != verdict.rules.end()) {
    verdict.rules.erase(own);
  }
  const auto sets_ttl = [](const Step& step) { return step.edit && step.edit->mask.ip_ttl != 0; };
  if (pivot.met_dec_ttl &&
      (verdict.basis->consulted.ip_ttl != 0 || std::ranges::any_of(verdict.steps, sets_ttl))) {
    pivot.failure = "besides one dec_ttl, something else reads or sets the TTL";
  }
  return verdict;
}

Translation TranslateActions(const Pipeline& pipeline, const Pipeline::Bridge& bridge,
                             PortNumber in_port, Upcall packet, const Actions& actions,
                             absl::Span<const PausedActions> continuation) {
  packet.in_one_stage = true;  // A stage belongs to a port, and this packet may have none.
  Translator translator(pipeline, bridge, in_port, packet);
  Verdict verdict = translator.Run(actions, continuation);
  return {std::move(verdict), {}, translator.MetCt(), translator.TakeTracked()};
}

Actions FlatActions(const Pipeline& pipeline, const Flow& flow, const StageRunner* runner) {
  if (const Stage* next = flow.verdict.NextStage()) return ActionsOf(*next);
  Actions actions;
  uint8_t tuple_from = 0;
  uint16_t queue = 0;
  for (const Step& step : flow.verdict.steps) {
    if (runner != nullptr && step.tuple_from != Step::kSameTuple) {
      const uint8_t before = std::exchange(tuple_from, step.tuple_from);
      AppendEdit(Difference(runner->EditFor(before), runner->EditFor(tuple_from), flow.key),
                 flow.key, actions);
    }
    if (step.edit) AppendEdit(*step.edit, flow.key, actions);
    if (step.encap) AppendEncap(*step.encap, actions);
    if (step.target == Step::Target::kPort && std::exchange(queue, step.queue) != step.queue)
      actions.emplace_back(action::SetQueue{queue});
    if (step.target == Step::Target::kController) {
      actions.emplace_back(step.packet_in->action);
    } else if (step.target == Step::Target::kSample) {
      actions.emplace_back(step.packet_in->sample);
    } else if (step.target == Step::Target::kMeter) {
      actions.emplace_back(action::Meter{pipeline.Meter(step.meter).id});
    } else if (step.target == Step::Target::kHost) {
      actions.emplace_back(action::Host{});
    } else if (step.port == flow.InPort()) {
      actions.emplace_back(action::InPort{});
    } else if (const Pipeline::Port* port = pipeline.FindPort(step.port)) {
      actions.emplace_back(action::Output{port->number});
    }
  }
  return actions;
}

}  // namespace flowtier
