#include "controller/config/flow_summary.h"

#include "datapath/translate/stage.h"

namespace flowtier {

FlowSummary FlowSummary::Of(const Flow& flow, const Pipeline& pipeline) {
  const Verdict& verdict = flow.verdict;
  const Basis& basis = *verdict.basis;
  FlowSummary summary;
  summary.WithTables(basis.tables);
  flow.ForEachPort([&](PortId port) { summary.WithPort(port); });
  if (const Pipeline::Port* port = pipeline.FindPort(flow.InPort());
      port != nullptr && !basis.crosses_bridges) {
    summary.WithBridge(*port->bridge);
  } else {
    for (int bit = 0; bit < kBridgeBits; ++bit) summary.Set(kBridges + bit);
  }
  if (basis.depends_on_port_set) summary.With(Flag::kPortSet);
  if (basis.uses_resources) summary.With(Flag::kResources);
  if (!verdict.dependencies.OrDefault().learned.empty()) summary.With(Flag::kLearnedRules);
  for (const RegisterChange& change : basis.registers)
    summary.AddRegister(change.word, change.value);
  static_assert(FT_MAX_STAGES <= 1 << (kRegisters - kDepth));
  if (const Stage* stage = verdict.OwnStage())
    summary.words_[1] |= static_cast<uint64_t>(stage->Depth()) << kDepth % 64;
  return summary;
}

FlowSummary& FlowSummary::WithMatchOf(const RuleSpec& rule) {
  const MetadataMatch& match = rule.match.metadata.OrDefault();
  const Registers values = RegistersOf(match.value);
  const Registers masks = RegistersOf(match.mask);
  for (uint32_t word = 0; word < masks.size(); ++word) {
    if (masks[word] == UINT32_MAX) AddRegister(word, values[word]);
  }
  return WithTables(Basis::TableBit(rule.table));
}

// Every register has been zero.
void FlowSummary::AddRegister(uint32_t word, uint32_t value) {
  if (value == 0) return;
  const uint64_t hash = ft_mix(ft_mix(uint64_t{word} << 32 | value, 0), 0);
  Set(kRegisters + hash % 128).Set(kRegisters + hash / 128 % 128);
}

}  // namespace flowtier
