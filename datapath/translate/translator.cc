#include "datapath/translate/translator.h"

#include "datapath/model/action_set.h"

namespace flowtier {

Translator::Translator(const Pipeline& pipeline, const Pipeline::Bridge& bridge, PortNumber in_port,
                       const Upcall& packet)
    : pipeline_(pipeline), packet_(packet), context_(packet, in_port), place_{&bridge} {
  if (const auto port = bridge.ports.find(in_port); port != bridge.ports.end())
    ingress_ = port->second;
}

void Translator::Span(const FlowKey& region, Classifier::Overlaps& overlaps) {
  region_ = &region;
  overlaps_ = &overlaps;
  context_.consulted.eth_type = region.eth_type;
}

void Translator::TurnOn(Pivot& pivot, const FlowKey& region) {
  pivot_ = &pivot;
  context_.consulted = region;
}

Verdict Translator::Run(const Actions& actions, absl::Span<const PausedActions> continuation) {
  // A packet-out has no port in its key, and its fields are as it gives them.
  const PortId arrived_by{ntohs(packet_.key.in_port)};
  const Pipeline::Port* port = pipeline_.FindPort(arrived_by);
  if (port != nullptr && port->tunnel && !EnterByTunnel(*port->tunnel)) return Finish();
  if (port != nullptr && IsBfd(*port)) {
    Do(action::Controller{.reason = action::PacketInReason::kBfd});
    return Finish();
  }
  if (port != nullptr) {
    for (const uint16_t slot : port->policers)
      context_.steps.push_back({.target = Step::Target::kMeter, .meter = slot});
    RunMirrors(arrived_by, /*egress=*/false);
  }
  RunList(actions);
  for (const auto& [table, cookie, owner, rest] : continuation) {
    const RulePtr rule = MakeRule({.cookie = cookie, .table = table}, owner);
    place_ = {place_.bridge, table, &rule, 0, /*paused=*/true};
    RunList(rest);
  }
  return Finish();
}

Verdict Translator::Finish() {
  RunActionSet();
  if (paused_) FinishPause();
  if (frozen_ != nullptr) LeadToStage();
  CloseMeters(0);
  if (depth_ != 0) context_.ConsultForSteps();
  if (gave_up_) {
    context_.steps.clear();
    dependencies_.patches.clear();
    dependencies_.lost_copies = {DropReason::kLoop};
  }
  // With nothing sent, the drop is counted once.
  if (context_.steps.empty() && !dependencies_.lost_copies.empty())
    verdict_.drop_reason = std::exchange(dependencies_.lost_copies, {}).front();
  const auto decides = [](const Step& step) {
    return !step.observes && step.target != Step::Target::kMeter;
  };
  if (!context_.steps.empty() && dependencies_.lost_copies.empty() &&
      std::ranges::none_of(context_.steps, decides))
    dependencies_.lost_copies = {verdict_.drop_reason};

  // A flow names the protocol whose fields it matches, as a rule must.
  FlowKey& consulted = basis_.consulted = context_.consulted;
  if ((consulted.tp_src | consulted.tp_dst | consulted.tcp_flags) != 0) consulted.ip_proto = 0xff;
  verdict_.basis = Share(std::move(basis_));
  verdict_.steps = std::move(context_.steps);
  dependencies_.uncacheable = context_.uncacheable;
  dependencies_.longest = context_.longest;
  if (dependencies_.Any()) verdict_.dependencies = Boxed(std::move(dependencies_));
  return std::move(verdict_);
}

void Translator::RunList(const Actions& actions) {
  if (++nesting_ > kMostNesting) GiveUp();
  for (auto next = actions.begin(); next != actions.end(); ++next) {
    if (++actions_ > kMostActions) GiveUp();
    if (stopped_ || gave_up_ || list_ended_) break;
    if (depth_ != 0 && !Suspended()) PrepareFor(*next);
    if (Suspended()) {
      Defer(Actions(next, actions.end()), /*with_rule=*/true);
      break;
    }
    std::visit([&](const auto& step) { Do(step); }, *next);
  }
  list_ended_ = false;
  --nesting_;
}

void Translator::Search(uint8_t table, std::optional<PortNumber> in_port, bool may_miss) {
  const Place outer = place_;
  const int turns_back = outer.turns_back + (table <= outer.table);
  if (turns_back > kMostTurnsBack || ++searches_ > kMostSearches) return GiveUp();

  FlowKey key = context_.Now().seen;
  if (in_port) {
    key.in_port = htons(Raw(*in_port));
    basis_.rewritten.in_port = 0xffff;
  }
  RulePtr rule;
  ShowTupleFrom(context_.Now().seen_from);
  if ((context_.Now().marks_from | context_.Now().hash_from) == 0) {
    if (!Suspended()) rule = Lookup(table, key, nullptr);
  } else {
    for (MetadataKey read; !Suspended(); read = {}) {
      rule = Lookup(table, key, &read);
      if (!Reveal(read)) break;
    }
  }
  if (Suspended()) {
    return Defer(
        Actions{may_miss ? Action(action::GotoTable{table}) : action::Resubmit{in_port, table}});
  }
  if (trace_ != nullptr) trace_->push_back({outer.bridge->name, table, rule});
  if (rule == nullptr) {
    verdict_.drop_reason = DropReason::kNoMatch;
    if (may_miss) Miss(table);
    return;
  }
  if (verdict_.drop_reason == DropReason::kNoMatch) verdict_.drop_reason = DropReason::kRule;
  place_ = {outer.bridge, table, &rule, turns_back};
  verdict_.rules.push_back(rule);
  RunList(rule->spec.actions);
  place_ = outer;
}

void Translator::Miss(uint8_t table) {
  context_.ActionSet().clear();
  const Place outer = std::exchange(place_, {place_.bridge, table, nullptr, place_.turns_back});
  if (outer.bridge->table_miss == TableMiss::kController)
    Do(action::Controller{.reason = action::PacketInReason::kNoMatch});
  if (outer.bridge->table_miss == TableMiss::kNormal) Do(action::Normal{});
  place_ = outer;
}

// At the end of a copy of the packet. A suspended one keeps its set for later.
void Translator::RunActionSet() {
  if (context_.ActionSet().empty() || Suspended()) return;
  RunList(RunningActions(std::exchange(context_.ActionSet(), {})));
}

void Translator::NoteSearch(uint8_t table) {
  std::vector<RegisterChange>& changes = basis_.registers;
  if (const Registers now = RegistersOf(context_.Now().metadata); now != registers_searched_) {
    if (changes.empty()) changes.push_back({.tables = basis_.tables});
    for (uint32_t word = 0; word < now.size(); ++word) {
      if (now[word] != registers_searched_[word]) changes.push_back({0, word, now[word]});
    }
    registers_searched_ = now;
  }
  basis_.tables |= Basis::TableBit(table);
  if (!changes.empty()) changes.back().tables |= Basis::TableBit(table);
}

RulePtr Translator::Lookup(uint8_t table, const FlowKey& key, MetadataKey* read) {
  const Pipeline::Bridge& bridge = *place_.bridge;
  const TranslationContext::Headers& now = context_.Now();
  NoteSearch(table);
  basis_.rewritten |= now.overwritten;
  if (pivot_ != nullptr && table == pivot_->table &&
      &bridge == pipeline_.FindPort(ingress_)->bridge) {
    return ReachPivot(key);
  }

  FlowKey deciding = context_.consulted | now.overwritten;  // These cost nothing more.
  Classifier::Reads reads = {.bits = read};
  const RulePtr* stored = nullptr;
  if (const auto found = bridge.tables.find(table); found != bridge.tables.end()) {
    stored = found->second->Lookup(key, now.metadata, deciding, reads);
    if (now.hidden && found->second->MatchesOn(*now.hidden)) MakeUncacheable(kReadsOuterAddress);
    if (region_ != nullptr) deciding = DecideForRegion(*found->second, stored, key, deciding);
  }
  RulePtr rule = stored != nullptr ? *stored : nullptr;

  // Flows are kept only on the stored rules, and are checked again as each pending rule joins them.
  if (PendingRules& pending_rules = pipeline_.GetState().pending_rules;
      packet_.now && pending_rules.Any()) {
    RulePtr pending = pending_rules.Lookup(bridge.name, table, key, now.metadata, deciding, reads);
    if (pending != nullptr && (rule == nullptr || !Classifier::Beats(rule->spec, pending->spec))) {
      MakeUncacheable("its rule has only just been learned");
      rule = std::move(pending);
    }
  }
  context_.Consult(deciding);
  if (reads.discovery) MakeUncacheable(kReadsDiscovery);
  return rule;
}

RulePtr Translator::ReachPivot(const FlowKey& key) {
  FlowKey changed = context_.Now().written;
  if (key.in_port != context_.Now().seen.in_port) changed.in_port = 0xffff;
  if ((changed & pivot_->matched).Any()) {
    pivot_->failure = "a field that the table matches on is changed before the search";
  }
  if (!std::exchange(pivot_->reached, true)) return pivot_->rule;
  pivot_->failure = "the table is searched twice";
  return nullptr;
}

// A lookup rules other rules out by the first bits that will do, which may not be the region's.
FlowKey Translator::DecideForRegion(const Classifier& table, const RulePtr* rule,
                                    const FlowKey& key, const FlowKey& deciding) {
  const FlowKey known = *region_ | context_.consulted | context_.Now().overwritten;
  if (known.Covers(deciding)) return deciding;
  split_ |= rule == nullptr || !table.WinsThroughout(**rule, key, known, *overlaps_);
  return known;
}

// Runs on a copy of the packet.
void Translator::Fork(absl::FunctionRef<void()> run) {
  if (gave_up_) return;
  TranslationContext::Headers saved = context_.Now();
  const Place place = place_;
  const size_t first_step = context_.steps.size();
  run();
  place_ = place;
  EndCopy(std::move(saved), first_step);
}

void Translator::EndCopy(TranslationContext::Headers original, size_t first_step) {
  RunActionSet();
  if (paused_) FinishPause();
  if (frozen_ != nullptr) {
    deferred_.push_back(
        {{}, Deferred::EndOfCopy{TranslationContext::Freeze(original), first_step}});
  } else {
    CloseMeters(first_step);
  }
  context_.Restore(std::move(original));
  stopped_ = false;
}

// A meter reaches to the end of its copy of the packet. With nothing after it, it is left out.
void Translator::CloseMeters(size_t first_step) {
  Steps& steps = context_.steps;
  while (steps.size() > first_step && steps.back().IsOpenMeter()) steps.pop_back();
  for (size_t i = first_step; i < steps.size(); ++i) {
    if (steps[i].IsOpenMeter()) steps[i].metered = steps.size() - 1 - i;
  }
}

void Translator::Refuse(DropReason reason) {
  stopped_ = true;
  dependencies_.lost_copies.push_back(reason);
}

void Translator::GiveUp() {
  if (std::exchange(gave_up_, true)) return;
  Note([] {
    return absl::StrCat("a loop: the limits are ", kMostTurnsBack,
                        " resubmits to an earlier table or patch ports within each other, ",
                        kMostSearches, " searches and ", kMostActions, " actions");
  });
}

void Translator::Send(PortNumber number) {
  const auto& ports = place_.bridge->ports;
  if (const auto port = ports.find(number); port != ports.end()) return Send(port->second);
  basis_.depends_on_port_set = true;
  verdict_.drop_reason = DropReason::kNoSuchPort;
}

// Beyond a patch port the packet starts afresh, with only its headers and what belongs to it.
void Translator::Send(PortId id) {
  if (++actions_ > kMostActions) return GiveUp();
  const Pipeline::Port& port = *pipeline_.FindPort(id);
  if (!Suspended() && !port.patch && RefuseForgedTunnel(&port)) return;
  RunMirrors(id, /*egress=*/true);
  if (Suspended()) return Defer(Deferred::Output{id});
  if (port.tunnel) return SendByTunnel(id, *port.tunnel);
  if (!port.patch) return context_.AddStep({.target = Step::Target::kPort, .port = id});
  basis_.depends_on_port_set = true;
  const Pipeline::Port* peer = pipeline_.FindPort(port.peer);
  if (peer == nullptr) {
    verdict_.drop_reason = DropReason::kNoSuchPort;
    return;
  }
  basis_.crosses_bridges = true;
  dependencies_.patches.emplace_back(id, port.peer);
  Fork([&] {
    for (const FieldInfo& field : MetadataFields()) {
      if (!field.CrossesPatchPorts()) field.Set(context_.Metadata(), 0);
    }
    context_.SetConnection(0, 0, 0);
    context_.SetHashFrom(0);
    context_.SetTunnel({});
    context_.Stack().clear();
    context_.ActionSet().clear();
    context_.Reparse();
    context_.ForgetTranslation();
    context_.SetInPort(peer->number);
    place_.bridge = peer->bridge;
    place_.table = 0;
    RunMirrors(port.peer, /*egress=*/false);
    Do(action::GotoTable{0});
  });
}

void Translator::Do(action::Output output) {
  if (output.port != context_.InPort()) return Send(output.port);
  verdict_.drop_reason = DropReason::kIngressPort;
}

void Translator::Do(action::InPort /*hairpin*/) { Send(context_.InPort()); }

void Translator::Do(action::Flood /*flood*/) { Do(action::All{}); }

void Translator::Do(action::All /*all*/) {
  basis_.depends_on_port_set = true;
  verdict_.drop_reason = DropReason::kNoSuchPort;
  for (const auto& [number, id] : place_.bridge->ports) {
    if (number != context_.InPort()) Send(id);
  }
}

void Translator::Do(action::Host /*host*/) {
  const Pipeline::Port* port = pipeline_.FindPort(ingress_);
  if (port == nullptr || port->patch || port->tunnel) {
    verdict_.drop_reason = DropReason::kNoSuchPort;
  } else if (!RefuseForgedTunnel(nullptr)) {
    if (Suspended()) return Defer(Deferred::Output{});
    context_.AddStep({.target = Step::Target::kHost, .port = ingress_});
  }
}

void Translator::Do(const action::Controller& controller) {
  if (context_.Now().unknown.Any()) {
    MakeUncacheable("the controller gets the tuple of its connection, or its hash");
    RevealAll();
  }
  PacketInContext packet_in{.action = controller,
                            .bridge = place_.bridge->name,
                            .in_port = context_.InPort(),
                            .table = static_cast<uint8_t>(std::max(place_.table, 0)),
                            .metadata = context_.Metadata()};
  for (const FieldInfo& field : MetadataFields()) {
    if (field.IsDiscovery()) field.Set(packet_in.metadata, 0);
  }
  if (context_.Now().hidden) MakeUncacheable(kReadsOuterAddress);
  if (const Rule* rule = CurrentRule()) {
    using enum PacketInContext::Origin;
    packet_in.cookie = rule->spec.cookie;
    packet_in.origin =
        rule->spec.priority == 0 && rule->spec.match == Match() ? kTableMissRule : kRule;
  }
  if (controller.meter != 0) {
    const size_t steps = context_.steps.size();
    Do(action::Meter{controller.meter});
    if (context_.steps.size() > steps) context_.steps.back().metered = 1;
  }
  context_.AddStep({.target = Step::Target::kController,
                    .packet_in = std::make_shared<PacketInContext>(std::move(packet_in))});
  paused_ = controller.pause;
}

void Translator::Do(action::Resubmit resubmit) {
  Search(resubmit.table.value_or(std::max(place_.table, 0)), resubmit.in_port);
}

void Translator::Do(action::Move move) {
  if (!context_.Has(Describe(move.from.field).prerequisite)) return;
  context_.Write({move.to.field, context_.Read(move.from) << move.to.offset, move.to.Mask()});
}

void Translator::Do(action::OutputField output) {
  const FieldValue number = context_.Read(output.from);
  if (number <= UINT16_MAX) return RunList({OutputTo(PortNumber{static_cast<uint16_t>(number)})});
  verdict_.drop_reason = DropReason::kNoSuchPort;
}

void Translator::Do(action::DecTtl /*decrement*/) {
  if (!context_.Has(Prerequisite::kIp)) return;
  if (pivot_ != nullptr && !context_.Now().ttl_lowered && context_.Now().written.ip_ttl == 0) {
    pivot_->met_dec_ttl = true;
    if (!pivot_->ttl_expires) return context_.LowerTtl();
  } else if (const FieldValue ttl = context_.Read(Field::kIpTtl); ttl > 1) {
    return context_.Write({Field::kIpTtl, ttl - 1, 0xff});
  }
  verdict_.drop_reason = DropReason::kTtlExpired;
  if (place_.bridge->report_invalid_ttl)
    Do(action::Controller{.reason = action::PacketInReason::kInvalidTtl});
  list_ended_ = true;
}

void Translator::Do(const action::Clone& clone) {
  Fork([&] { RunList(clone.actions); });
}

void Translator::Do(action::Push push) {
  if (context_.Stack().size() == kMaxStack) return GiveUp();
  context_.Stack().push_back(context_.Read(push.from));
}

void Translator::Do(action::Pop pop) {
  if (context_.Stack().empty()) return Note([] { return "pop: the stack is empty"; });
  const FieldValue value = context_.Stack().back() & pop.to.Largest();
  context_.Stack().pop_back();
  context_.Write({pop.to.field, value << pop.to.offset, pop.to.Mask()});
}

// No key has the length. So flows are for the shorter frames, and tiers pass the others down.
void Translator::Do(action::CheckLength check) {
  const bool larger = packet_.UntaggedLength() > check.length;
  if (larger) MakeUncacheable("it is longer than a check_pkt_larger allows");
  if (!larger) context_.longest = std::min(context_.longest, check.length);
  context_.Write({check.result.field, larger ? check.result.Mask() : 0, check.result.Mask()});
}

void Translator::Do(const action::WriteActions& write) {
  for (const Action& step : write.actions) AddToSet(step, context_.ActionSet());
  if (context_.ActionSet().size() > kMaxActions) GiveUp();
}

void Translator::Do(action::Meter meter) {
  basis_.uses_resources = true;
  const auto& slots = place_.bridge->resources.OrDefault().meter_slots;
  if (const auto slot = slots.find(meter.id); slot != slots.end()) {
    context_.steps.push_back({.target = Step::Target::kMeter, .meter = slot->second});
  }
}

}  // namespace flowtier
