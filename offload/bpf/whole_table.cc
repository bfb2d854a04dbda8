#include "offload/bpf/whole_table.h"

#include <netinet/in.h>

#include "datapath/base/status_macros.h"
#include "datapath/classifier/classifier.h"

namespace flowtier {
namespace {

SubtableShape ShapeOf(const RuleSpec& rule) { return {rule.match.mask, rule.priority}; }

bool Beats(const SubtableShape& a, const SubtableShape& b) {
  return Classifier::Beats({.match = {.mask = a.mask}, .priority = a.priority},
                           {.match = {.mask = b.mask}, .priority = b.priority});
}

}  // namespace

WholeTable::WholeTable(BpfMaps& maps, const TableMemory& memory, uint32_t place)
    : memory_(memory),
      place_(place),
      rules_(memory, maps.whole_tables[place].rules, Beats),
      outcomes_(memory, maps.whole_tables[place].outcomes) {}

absl::StatusOr<WholeTable::Id> WholeTable::Add(PackedTable& table, const SubtableShape& shape,
                                               const TableEntry& entry) {
  ASSIGN_OR_RETURN(const Address record, records_.Allocate());
  memory_.Record(record).born = next_generation_;
  memory_.Record(record).died = kAlive;
  if (const absl::Status status = table.InsertVersion(shape, entry, record); !status.ok()) {
    records_.Free(record);
    return status;
  }
  const Id id = records_.NumberOf(record);
  if (id >= is_outcome_.size()) is_outcome_.resize(id + 1);
  is_outcome_[id] = &table == &outcomes_;
  return id;
}

absl::StatusOr<WholeTable::Id> WholeTable::AddRule(const RuleSpec& rule, uint32_t action_class) {
  matched_ |= rule.match.mask;
  return Add(rules_, ShapeOf(rule), {rule.match.value, action_class});
}

std::optional<WholeTable::Id> WholeTable::FindRule(const RuleSpec& rule) const {
  const Address record = rules_.Find(ShapeOf(rule), rule.match.value);
  if (record == 0 || memory_.Record(record).died != kAlive) return std::nullopt;
  return records_.NumberOf(record);
}

absl::StatusOr<WholeTable::Id> WholeTable::AddOutcome(const Match& guard, uint32_t action_class,
                                                      Ttl ttl, uint32_t first_step) {
  FlowKey mask = guard.mask;
  FlowKey key = guard.value & mask;
  mask.tun_id = ttl == Ttl::kAny ? ~uint32_t{FT_TTL_EXPIRES} : UINT32_MAX;
  key.tun_id = ft_class_word(action_class, ttl == Ttl::kExpires);
  return Add(outcomes_, {mask}, {key, first_step});
}

void WholeTable::Settle(Id entry) {
  if (IsAlive(entry)) TableOf(entry).Thaw(records_.At(entry));
}

// They are never given up while the entry lasts, so some are left for the flows.
void WholeTable::CountPerCpu(Id entry) {
  constexpr double kSpareForFlows = 0.25;
  if (IsAlive(entry) && memory_.cpu_counters.Spare() > kSpareForFlows) {
    TableOf(entry).CountPerCpu(records_.At(entry));
  }
}

void WholeTable::Remove(Id entry) {
  Publish(At(entry).died, next_generation_);
  TableOf(entry).Freeze(records_.At(entry));
}

void WholeTable::Observe(Id outcome, uint64_t packets) {
  if (IsAlive(outcome)) outcomes_.Observe(records_.At(outcome), packets);
}

ft_whole WholeTable::For(PortNumber port) const {
  ft_whole whole;
  whole.generation = next_generation_ - 1;
  whole.port_number = htons(Raw(port));
  whole.table = place_;
  return whole;
}

}  // namespace flowtier
