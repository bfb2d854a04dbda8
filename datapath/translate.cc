#include "datapath/translate.h"

#include <linux/if_ether.h>

#include <utility>

namespace flowtier {
namespace {

using Tags = absl::InlinedVector<Edit::Tag, FT_MAX_VLANS>;

// Innermost first.
Tags TagsOf(const FlowKey& key) {
  const uint16_t present = htons(FT_VLAN_PRESENT);
  Tags tags;
  for (int i = 0; i < FT_MAX_VLANS && (key.vlan_tci[i] & present) != 0; ++i) {
    tags.insert(tags.begin(), {.tpid = htons(key.vlan_8021ad[i] != 0 ? ETH_P_8021AD : ETH_P_8021Q),
                               .tci = static_cast<uint16_t>(key.vlan_tci[i] & ~present)});
  }
  return tags;
}

FlowKey VlanBits() {
  FlowKey bits;
  for (int i = 0; i < FT_MAX_VLANS; ++i) {
    bits.vlan_tci[i] = 0xffff;
    bits.vlan_8021ad[i] = 0xff;
  }
  return bits;
}

class Translator {
 public:
  Translator(const Pipeline::Bridge& bridge, PortNumber in_port, const FlowKey& key)
      : bridge_(bridge), ingress_(in_port), key_(key), sent_tags_(TagsOf(key)) {
    key_.in_port = htons(Raw(in_port));
    basis_.consulted.in_port = 0xffff;
    basis_.consulted.eth_type = 0xffff;
  }

  void Trace(std::vector<TableVisit>* trace) { trace_ = trace; }

  void Span(const FlowKey& region, Classifier::Overlaps& overlaps) {
    region_ = &region;
    overlaps_ = &overlaps;
    basis_.consulted.eth_type = region.eth_type;
  }
  // Whether some table may have told the region's packets apart.
  bool Split() const { return split_; }

  // Runs `actions`, and then the tables that they lead to.
  Verdict Run(const Actions& actions) {
    RunList(actions);
    while (next_table_) SearchTable(*std::exchange(next_table_, std::nullopt));
    // A flow names the protocol whose fields it matches, as a rule must.
    if ((basis_.consulted.tp_src | basis_.consulted.tp_dst | basis_.consulted.tcp_flags) != 0) {
      basis_.consulted.ip_proto = 0xff;
    }
    verdict_.basis = Share(basis_);
    return std::move(verdict_);
  }

  // Each returns whether the action list goes on.
  bool operator()(action::Output output) {
    if (output.port == InPort()) {
      verdict_.drop_reason = DropReason::kIngressPort;
    } else {
      Send(Step::Target::kPort, output.port);
    }
    return true;
  }

  bool operator()(action::InPort /*hairpin*/) {
    Send(Step::Target::kPort, InPort());
    return true;
  }

  bool operator()(action::Flood /*flood*/) { return (*this)(action::All{}); }

  bool operator()(action::All /*all*/) {
    basis_.depends_on_port_set = true;
    verdict_.drop_reason = DropReason::kNoSuchPort;
    for (const auto& [number, id] : bridge_.ports) {
      if (number != InPort()) AddStep({.target = Step::Target::kPort, .port = id});
    }
    return true;
  }

  bool operator()(action::Host /*host*/) {
    Send(Step::Target::kHost, ingress_);
    return true;
  }

  bool operator()(const action::Controller& controller) {
    PacketInContext context{.action = controller, .bridge = bridge_.name, .in_port = InPort()};
    if (!verdict_.rules.empty()) {
      context.table = verdict_.rules.back()->spec.table;
      context.cookie = verdict_.rules.back()->spec.cookie;
    }
    AddStep({.target = Step::Target::kController,
             .packet_in = std::make_shared<PacketInContext>(std::move(context))});
    return true;
  }

  bool operator()(action::GotoTable go) {
    next_table_ = go.table;
    return true;
  }

  bool operator()(const action::SetField& set) {
    const FieldInfo& field = Describe(set.bits.field);
    if (!Has(field.prerequisite)) return true;
    const FlowKey value = field.Place(set.bits.value);
    const FlowKey mask = field.Place(set.bits.mask);
    if (mask.vlan_tci[0] != 0) {
      TakeOverVlans();
    } else if (mask.in_port == 0) {
      pending_.value.Assign(value, mask);
      pending_.mask |= mask;
    }
    // A fragment's ports still match as zero.
    if ((mask.tp_src | mask.tp_dst) != 0 && IsFragment()) return true;
    key_.Assign(value, mask);
    written_ |= mask;
    return true;
  }

  bool operator()(action::DecTtl /*decrement*/) {
    if (!Has(Prerequisite::kIp)) return true;
    Consult(Describe(Field::kIpTtl).Mask());
    if (key_.ip_ttl > 1) return (*this)(action::SetField{{Field::kIpTtl, key_.ip_ttl - 1, 0xff}});
    verdict_.drop_reason = DropReason::kTtlExpired;
    return false;
  }

  bool operator()(action::PushVlan push) {
    TakeOverVlans();
    key_.vlan_tci[1] = std::exchange(key_.vlan_tci[0], htons(FT_VLAN_PRESENT));
    key_.vlan_8021ad[1] = std::exchange(key_.vlan_8021ad[0], push.tpid == ETH_P_8021AD);
    return true;
  }

  bool operator()(action::PopVlan /*pop*/) {
    TakeOverVlans();
    key_.vlan_tci[0] = std::exchange(key_.vlan_tci[1], 0);
    key_.vlan_8021ad[0] = std::exchange(key_.vlan_8021ad[1], 0);
    return true;
  }

 private:
  void RunList(const Actions& actions) {
    for (const Action& next : actions) {
      if (!std::visit(*this, next)) return;
    }
  }

  void SearchTable(uint8_t table) {
    basis_.tables |= Basis::TableBit(table);
    basis_.rewritten |= written_;
    const RulePtr* rule = nullptr;
    if (const auto found = bridge_.tables.find(table); found != bridge_.tables.end()) {
      FlowKey deciding = basis_.consulted | written_;  // These cost nothing more.
      rule = found->second->Lookup(key_, deciding);
      Consult(region_ == nullptr ? deciding : DecideForRegion(*found->second, rule, deciding));
    }
    if (trace_ != nullptr) trace_->push_back({table, rule == nullptr ? nullptr : *rule});
    if (rule == nullptr) {
      verdict_.drop_reason = DropReason::kNoMatch;
      return;
    }
    verdict_.rules.push_back(*rule);
    RunList((*rule)->spec.actions);
  }

  // A lookup rules other rules out by the first bits that will do, which may not be the region's.
  FlowKey DecideForRegion(const Classifier& table, const RulePtr* rule, const FlowKey& deciding) {
    const FlowKey known = *region_ | basis_.consulted | written_;
    if (known.Covers(deciding)) return deciding;
    split_ |= rule == nullptr || !table.WinsThroughout(**rule, key_, known, *overlaps_);
    return known;
  }

  // Bits that an action has overwritten say nothing about the packet that arrived.
  void Consult(const FlowKey& bits) { basis_.consulted |= bits & ~written_; }

  bool Has(Prerequisite prerequisite) {
    Consult(DecidingBits(prerequisite));
    return Meets(key_, prerequisite);
  }

  bool IsFragment() {
    basis_.consulted.ip_frag |= FT_FRAG_ANY;
    return key_.ip_frag != 0;
  }

  // Tags move between the key's two slots, so a flow that changes any is specific to both.
  void TakeOverVlans() {
    Consult(VlanBits());
    written_ |= VlanBits();
  }

  PortNumber InPort() const { return PortNumber{ntohs(key_.in_port)}; }

  void Send(Step::Target target, PortNumber number) {
    if (const auto port = bridge_.ports.find(number); port != bridge_.ports.end()) {
      AddStep({.target = target, .port = port->second});
    } else {
      basis_.depends_on_port_set = true;
      verdict_.drop_reason = DropReason::kNoSuchPort;
    }
  }

  // Edits wait until an output needs them, so that they merge and those before a drop vanish.
  void AddStep(Step step) {
    const Tags tags = TagsOf(key_);
    const auto [stale, fresh] = std::ranges::mismatch(sent_tags_, tags);
    pending_.vlan_pops = sent_tags_.end() - stale;
    pending_.vlan_pushes.assign(fresh, tags.end());
    sent_tags_ = tags;
    if (!pending_.Empty()) step.edit = std::make_shared<Edit>(std::exchange(pending_, {}));
    verdict_.steps.push_back(std::move(step));
  }

  const Pipeline::Bridge& bridge_;
  const PortNumber ingress_;
  FlowKey key_;      // As the next table will see it.
  FlowKey written_;  // The bits of it that actions have set.
  Basis basis_;      // Its `consulted` are the bits of the original that have mattered.
  Edit pending_;     // Since the last step.
  Tags sent_tags_;   // As the last step left them.
  std::optional<uint8_t> next_table_;
  Verdict verdict_;

  std::vector<TableVisit>* trace_ = nullptr;
  const FlowKey* region_ = nullptr;
  Classifier::Overlaps* overlaps_ = nullptr;
  bool split_ = false;
};

const Actions& FromTheFirstTable() {
  static const auto* const kStart = new Actions{action::GotoTable{0}};
  return *kStart;
}

void AppendEdit(const Edit& edit, const FlowKey& key, Actions& actions) {
  FlowKey left = edit.mask;
  for (const FieldInfo& field : AllFields()) {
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

}  // namespace

Translation Translate(const Pipeline& pipeline, const FlowKey& key,
                      std::vector<TableVisit>* trace) {
  const Pipeline::Port* port = pipeline.FindPort(PortId{ntohs(key.in_port)});
  if (port == nullptr) {
    return {{.drop_reason = DropReason::kUnknownIngress, .basis = Share({})},
            Describe(Field::kInPort).Mask()};
  }
  Translator translator(*port->bridge, port->number, key);
  translator.Trace(trace);
  Verdict verdict = translator.Run(FromTheFirstTable());
  const FlowKey mask =
      port->refine != nullptr ? port->refine(key, verdict) : verdict.basis->consulted;
  return {std::move(verdict), mask};
}

std::optional<Verdict> TranslateRegion(const Pipeline& pipeline, const FlowKey& key,
                                       const FlowKey& region, Classifier::Overlaps& overlaps) {
  const Pipeline::Port* port = pipeline.FindPort(PortId{ntohs(key.in_port)});
  if (port == nullptr) return std::nullopt;
  Translator translator(*port->bridge, port->number, key);
  translator.Span(region, overlaps);
  Verdict verdict = translator.Run(FromTheFirstTable());
  if (translator.Split()) return std::nullopt;
  return verdict;
}

Verdict TranslateActions(const Pipeline::Bridge& bridge, PortNumber in_port, const FlowKey& key,
                         const Actions& actions) {
  return Translator(bridge, in_port, key).Run(actions);
}

Actions FlatActions(const Pipeline& pipeline, const Flow& flow) {
  Actions actions;
  for (const Step& step : flow.verdict.steps) {
    if (step.edit) AppendEdit(*step.edit, flow.key, actions);
    if (step.target == Step::Target::kController) {
      actions.emplace_back(step.packet_in->action);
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
