// Stopping a translation and going on with it: for the next stage, or for controller(pause).

#include <algorithm>
#include <utility>

#include "datapath/translate/details.h"
#include "datapath/translate/stage_runner.h"
#include "datapath/translate/translator.h"

namespace flowtier {

// It leaves room for a stage that reads details, and the one after that.
bool Translator::MaySuspend() {
  if (packet_.in_one_stage || context_.uncacheable != nullptr) return false;
  if (depth_ + 2 < StageRunner::kWithinTranslation) return true;
  MakeUncacheable("it has too many stages: each ct and select group is one");
  return false;
}

// From now on nothing runs. As the calls return, each defers what it has left to do.
void Translator::Suspend(ft_operation operation, decltype(FrozenTranslation::subject) subject) {
  operation.depth = depth_ + 1;
  const bool has_actions = operation.kind == FT_SELECT;
  frozen_ = std::make_unique<FrozenTranslation>(FrozenTranslation{.in_port = ingress_,
                                                                  .eth_type = packet_.key.eth_type,
                                                                  .operation = operation,
                                                                  .subject = std::move(subject),
                                                                  .place = FreezePlace(has_actions),
                                                                  .context = context_.Freeze()});
  context_.consulted.eth_type = 0xffff;
}

FrozenPlace Translator::FreezePlace(bool with_rule) const {
  return {place_.bridge->name, place_.table, place_.turns_back,
          with_rule && place_.rule != nullptr ? *place_.rule : nullptr};
}

// False if the bridge is gone, and with it the flows that led here.
bool Translator::ThawPlace(const FrozenPlace& place) {
  const Pipeline::Bridge* bridge = pipeline_.FindBridge(place.bridge);
  if (bridge == nullptr) return false;
  basis_.crosses_bridges |= bridge != pipeline_.FindPort(ingress_)->bridge;
  place_ = {bridge, place.table, place.rule != nullptr ? &place.rule : nullptr, place.turns_back};
  return true;
}

void Translator::Defer(decltype(Deferred::task) task, bool with_rule) {
  deferred_.push_back({FreezePlace(with_rule), std::move(task)});
}

// All that would be sent, and the drop if nothing is, are the last stage's.
void Translator::LeadToStage() {
  const auto ends_copy = [](const Deferred& it) {
    return std::holds_alternative<Deferred::EndOfCopy>(it.task);
  };
  while (!deferred_.empty() && ends_copy(deferred_.back())) deferred_.pop_back();
  // The stage holds on to ports, so its flows must go when one of those does.
  const auto sends = [](const Deferred& it) {
    return std::holds_alternative<Deferred::Output>(it.task);
  };
  basis_.depends_on_port_set |=
      !frozen_->context.steps.empty() || std::ranges::any_of(deferred_, sends);
  frozen_->deferred = std::move(deferred_);
  frozen_->drop_reason = verdict_.drop_reason;
  frozen_->lost_copies = std::exchange(dependencies_.lost_copies, {});
  frozen_->mirrored = mirrored_;
  if (gave_up_) return;
  dependencies_.next = Stage::Intern(std::move(*frozen_));
  context_.steps = {{.target = Step::Target::kStage}};
}

Verdict Translator::Resume(const StagePtr& stage, const FlowKey& key) {
  dependencies_.stage = stage;
  dependencies_.lost_copies = stage->lost_copies;
  verdict_.drop_reason = stage->drop_reason;
  mirrored_ = stage->mirrored;
  depth_ = stage->Depth();
  context_.Thaw(stage->context, stage->operation, key);
  if (!ThawPlace(stage->place)) {
    GiveUp();
  } else if (const auto* ct = std::get_if<action::Ct>(&stage->subject)) {
    met_ct_ = true;
    FinishCt(*ct, ct->zone, key.outcome, depth_, nullptr);
  } else if (const auto* group = std::get_if<action::Group>(&stage->subject)) {
    RunBucket(group->id, key.outcome, depth_);
  } else if (const auto* bits = std::get_if<MetadataKey>(&stage->subject)) {
    // This key has none of the packet's headers, so the next stage follows at once.
    context_.consulted |= KeyWithDetails(*bits);
    context_.Reveal(DetailsIn(key), *bits);
    Suspend(LookAgain(context_.Now().seen_from));
  }
  RunDeferred(stage->deferred);
  return Finish();
}

void Translator::RunDeferred(absl::Span<const Deferred> deferred) {
  for (const auto& [place, task] : deferred) {
    if (const auto* end = std::get_if<Deferred::EndOfCopy>(&task)) {
      EndCopy(context_.Thaw(end->original), end->first_step);
      continue;
    }
    const auto* output = std::get_if<Deferred::Output>(&task);
    const bool to_host = output != nullptr && output->port == PortId{};
    if (!ThawPlace(place) ||
        (output != nullptr && !to_host && pipeline_.FindPort(output->port) == nullptr))
      GiveUp();
    if (stopped_ || gave_up_) continue;

    if (const auto* actions = std::get_if<Actions>(&task)) {
      RunList(*actions);
    } else if (const auto* bucket = std::get_if<Deferred::Bucket>(&task)) {
      RunBucket(bucket->group, bucket->index);
    } else if (to_host) {
      Suspended() ? Defer(*output) : Do(action::Host{});
    } else {
      basis_.depends_on_port_set = true;
      output->vlan ? SendInVlan(output->port, *output->vlan, output->from_access)
                   : Send(output->port);
    }
  }
}

ft_operation Translator::LookAgain(uint8_t key_from) const {
  ft_operation operation = MakeOperation(FT_LOOK_AGAIN);
  operation.key_from = key_from;
  operation.marks_from = context_.Now().marks_from;
  return operation;
}

// A flow can match on only one tuple, so to consult another takes another stage.
void Translator::ShowTupleFrom(uint8_t depth) {
  if (depth != context_.KeyFrom() && !Suspended() && MaySuspend()) Suspend(LookAgain(depth));
}

// Before metadata is read. Returns whether some of the bits were unknown, in which case they are
// known now, or it has suspended.
bool Translator::Reveal(const MetadataKey& bits) {
  const TranslationContext::Headers& now = context_.Now();
  MetadataKey wanted = bits & now.unknown;
  if (context_.KeyHasMark()) context_.consulted.ct_mark |= std::exchange(wanted.ct_mark, 0);
  if (!wanted.Any()) return false;
  if (!MaySuspend()) {
    RevealAll();
    return true;
  }
  ft_operation operation = MakeOperation(FT_READ_DETAILS);
  operation.marks_from = now.marks_from;
  operation.hash_from = now.hash_from;
  Suspend(operation, wanted);
  return true;
}

// Only for an uncacheable verdict.
void Translator::RevealAll() {
  const TranslationContext::Headers& now = context_.Now();
  const FlowKey details = packet_.runner != nullptr
                              ? packet_.runner->DetailsAt(now.marks_from, now.hash_from)
                              : FlowKey();
  context_.Reveal(DetailsIn(details), DetailBits());
}

void Translator::PrepareToRead(Field id, FieldValue mask) {
  const FieldInfo& field = Describe(id);
  if (Suspended()) return;
  if (field.category == Category::kNetwork || field.category == Category::kTransport) {
    ShowTupleFrom(context_.Now().seen_from);
  } else if (field.IsMetadata()) {
    MetadataKey bits;
    field.Set(bits, mask);
    Reveal(bits);
  }
}

// An action cannot stop halfway, so whatever it reads is fetched before it begins.
void Translator::PrepareFor(const Action& next) {
  const auto read = [&](const std::optional<Slice>& from) {
    if (from) PrepareToRead(from->field, from->Mask());
  };
  if (const auto* move = std::get_if<action::Move>(&next)) {
    read(move->from);
  } else if (const auto* output = std::get_if<action::OutputField>(&next)) {
    read(output->from);
  } else if (const auto* push = std::get_if<action::Push>(&next)) {
    read(push->from);
  } else if (std::holds_alternative<action::Normal>(next)) {
    if (place_.bridge->snooping != Snooping::kOff && IsForMulticastMac())
      ShowTupleFrom(context_.Now().seen_from);
  } else if (const auto* learn = std::get_if<action::Learn>(&next)) {
    for (const action::Learn::Part& part : learn->parts) read(part.from);
  } else if (const auto* ct = std::get_if<action::Ct>(&next)) {
    read(ct->zone_field);
    for (const Action& inner : ct->exec) PrepareFor(inner);
  } else if (const auto* action = std::get_if<action::Group>(&next)) {
    const std::shared_ptr<const Group> group = FindGroup(action->id);
    if (group == nullptr) return;
    basis_.uses_resources = true;
    for (const FieldBits& bits : group->Spec().hash_fields) {
      if (Describe(bits.field).IsMetadata()) PrepareToRead(bits.field, bits.mask);
    }
  }
}

// Gives the controller what is left of this copy's actions.
void Translator::FinishPause() {
  paused_ = false;
  PacketInContext packet_in = *context_.steps.back().packet_in;
  packet_in.stack = context_.Stack();
  Actions state;
  if (const uint16_t queue = context_.Now().queue; queue != 0)
    state.emplace_back(action::SetQueue{queue});
  if (!context_.ActionSet().empty()) state.emplace_back(action::WriteActions{context_.ActionSet()});
  if (!state.empty()) deferred_.insert(deferred_.begin(), {FreezePlace(true), std::move(state)});
  for (auto& [place, task] : std::exchange(deferred_, {})) {
    PausedActions& paused = packet_in.continuation.emplace_back();
    paused.table = std::max(place.table, 0);
    if (place.rule != nullptr) {
      paused.cookie = place.rule->spec.cookie;
      paused.owner = place.rule->owner;
    }
    paused.actions = std::get<Actions>(std::move(task));
  }
  context_.steps.back().packet_in = std::make_shared<PacketInContext>(std::move(packet_in));
}

}  // namespace flowtier
