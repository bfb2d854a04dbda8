#include "controller/whole/held_table.h"

#include <algorithm>

#include "datapath/base/status_macros.h"
#include "offload/bpf/steps.h"

namespace flowtier {
namespace {

// Between two readings, for counters of each processor's own. Rules are read far more seldom.
constexpr uint64_t kBusyOutcomePackets = 1 << 10;
constexpr uint64_t kBusyRulePackets = 1 << 18;

}  // namespace

absl::StatusOr<std::unique_ptr<HeldTable>> HeldTable::Create(const WholeTableParts& parts,
                                                             uint32_t place, uint8_t number,
                                                             const Classifier& rules) {
  std::vector<RulePtr> all;
  all.reserve(rules.Size());
  rules.ForEach({}, [&](const RulePtr& rule) { all.push_back(rule); });
  std::ranges::reverse(all);  // If classes run out, the rules for everything else have theirs.
  std::unique_ptr<HeldTable> self(new HeldTable(parts, place, number));
  self->rules_.reserve(all.size() + all.size() / 8);
  for (const RulePtr& rule : all) {
    const absl::StatusOr<Id> added = self->AddRule(rule);
    if (added.ok()) {
      self->table_->Settle(*added);
      continue;
    }
    // No program has seen it.
    for (Id id = 0; id < self->rules_.size(); ++id) {
      self->table_->Unlink(id);
      self->Free(id);
    }
    return added.status();
  }
  while (self->table_->Compact()) continue;
  return self;
}

// The new rules come first, so that a class outlasts the replacement of its only rule.
bool HeldTable::Change(absl::Span<const RulePtr> removed, absl::Span<const RulePtr> added) {
  const size_t first = open_.removed.size();
  for (const RulePtr& rule : removed) {
    const Id id = table_->FindRule(rule->spec).value_or(0);
    Harvest(id, rules_[id]);  // For the event that tells of its going.
    Remove(id);
  }
  size_t unclassed = 0;
  for (const RulePtr& rule : added) {
    const absl::StatusOr<Id> id = AddRule(rule);
    if (!id.ok()) return false;
    open_.added.push_back(*id);
    unclassed += table_->ClassOf(*id) == ActionClasses::kUnclassed ? 1 : 0;
  }
  // A new table would give them the classes of the rules that they replace.
  if (std::min(unclassed, removed.size()) > table_->Rules() / 8) return false;
  for (const Id id : absl::MakeSpan(open_.removed).subspan(first)) {
    classes_.Remove(table_->ClassOf(id));
  }
  return true;
}

bool HeldTable::Close(const Pipeline& pipeline, const Pipeline::Bridge& bridge, bool replan) {
  if (classes_.TakeChanged() || matched_ != table_->Matched() || replan) Replan(pipeline, bridge);
  has_sufficed_ |= !ran_out_;
  return table_->Advance() && (!ran_out_ || !has_sufficed_);
}

void HeldTable::Published() {
  if (open_.removed.empty() && open_.added.empty()) return;
  turnovers_.emplace_back(std::exchange(open_, {})).ticket = parts_.bpf.grace->Request();
}

void HeldTable::Withdraw() {
  for (const auto& [identity, id] : planned_) Remove(id);
  open_.added.clear();  // They will be freed first.
  withdrawn_ = true;
}

CountNote* HeldTable::Note(CounterKey total, Id id) const {
  return parts_.journal.Write(total, table_->LocateCounts(id));
}

absl::StatusOr<HeldTable::Id> HeldTable::AddRule(const RulePtr& rule) {
  ASSIGN_OR_RETURN(const Id id, table_->AddRule(rule->spec, classes_.Add(rule)));
  if (id >= rules_.size()) rules_.resize(id + 1);
  rules_[id] = {rule, {}, Note({CounterKey::Kind::kRule, rule->id}, id)};
  if (rule->spec.idle_timeout != 0) with_idle_timeout_.insert(id);
  return id;
}

std::optional<HeldTable::Id> HeldTable::AddOutcome(Outcome outcome) {
  StepStore::List* steps = parts_.bpf.table->Steps().Hold(EncodeSteps(outcome.flow, outcome.hooks));
  if (steps == nullptr) return std::nullopt;
  const absl::StatusOr<Id> added =
      table_->AddOutcome(outcome.guard, outcome.action_class, outcome.ttl, steps->second.first);
  if (!added.ok()) {
    parts_.bpf.table->Steps().Release(*steps);
    ran_out_ = true;
    return std::nullopt;
  }
  const Id id = open_.added.emplace_back(*added);
  OutcomeEntry& entry = outcomes_[id] = {std::move(outcome), steps};
  for (const CounterKey total : TotalsOf(entry.outcome.flow)) {
    entry.notes.push_back(Note(total, id));
  }
  return id;
}

void HeldTable::Remove(Id id) {
  table_->Remove(id);
  with_idle_timeout_.erase(id);
  open_.removed.push_back(id);
}

void HeldTable::Replan(const Pipeline& pipeline, const Pipeline::Bridge& bridge) {
  matched_ = table_->Matched();
  OutcomePlan plan = PlanOutcomes(pipeline, bridge, number_, matched_, classes_, parts_.tiers);
  refusals_ = std::move(plan.refusals);
  crosses_bridges_ = plan.crosses_bridges;
  ran_out_ = false;
  served_.clear();
  ports_.clear();
  auto stale = std::exchange(planned_, {});
  for (Outcome& outcome : plan.outcomes) {
    const Outcome::Identity identity = outcome.Identify();
    const ClassAtPort whose = {outcome.action_class, outcome.flow.InPort()};
    const auto old = stale.find(identity);
    const std::optional<Id> id =
        old != stale.end() && outcomes_.at(old->second).outcome.SameAs(outcome)
            ? stale.extract(old).mapped()
            : AddOutcome(std::move(outcome));
    if (!id) {
      refusals_[whose] = "the BPF table has no room for its actions or its mask";
      continue;
    }
    planned_[identity] = *id;
    served_.insert(whose);
    ports_.insert(whose.second);
  }
  for (const auto& [identity, id] : stale) Remove(id);
}

uint32_t HeldTable::ClassOf(const Rule* rule) const {
  if (rule == nullptr) return ActionClasses::kMiss;
  const std::optional<Id> id = table_->FindRule(rule->spec);
  return id ? table_->ClassOf(*id) : ActionClasses::kUnclassed;
}

bool HeldTable::Serves(const Rule& rule, PortId port) const {
  return Serves(port) && served_.contains({ClassOf(&rule), port});
}

absl::StatusOr<const Outcome*> HeldTable::OutcomeOf(const Rule* rule, const FlowKey& key) const {
  const uint32_t action_class = ClassOf(rule);
  if (action_class == ActionClasses::kUnclassed) {
    return absl::NotFoundError(absl::StrCat("the table had ", ActionClasses::kMost,
                                            " other lists of actions when its rule came"));
  }
  for (const auto& [identity, id] : planned_) {
    const Outcome& outcome = outcomes_.at(id).outcome;
    if (outcome.action_class == action_class && outcome.Covers(key)) return &outcome;
  }
  const auto refusal = refusals_.find({action_class, PortId{ntohs(key.in_port)}});
  if (refusal != refusals_.end()) return absl::NotFoundError(refusal->second);
  return absl::NotFoundError(
      "its way to the table, or its tags, type or protocol, are none that were planned for");
}

void HeldTable::Harvest(Id id, RuleEntry& entry) {
  const Counts read = table_->Read(id);
  if (!read.Exceeds(entry.read)) return;
  parts_.journal.Advance(entry.note, read);
  const Counts fresh = read - std::exchange(entry.read, read);
  parts_.counters.Credit(entry.rule, fresh);
  if (fresh.packets >= kBusyRulePackets) table_->CountPerCpu(id);
}

void HeldTable::Harvest(Id id, OutcomeEntry& entry) {
  const Counts read = table_->Read(id);
  if (read == entry.read) return;
  for (CountNote* note : entry.notes) parts_.journal.Advance(note, read);
  const Flow& flow = entry.outcome.flow;
  const Counts fresh = read - std::exchange(entry.read, read);
  parts_.counters.Credit(flow.InPort(), flow.verdict, fresh);
  if (fresh.packets >= kBusyOutcomePackets) table_->CountPerCpu(id);
  if (fresh.packets != 0) table_->Observe(id, fresh.packets);
  ++busy_harvests_;
}

void HeldTable::Harvest() {
  for (auto& [id, entry] : outcomes_) Harvest(id, entry);
  if (rules_read_at_ == busy_harvests_) return;
  for (const Id id : with_idle_timeout_) Harvest(id, rules_[id]);
}

void HeldTable::HarvestRules(absl::FunctionRef<void()> between) {
  Harvest();
  const uint64_t at = busy_harvests_;
  if (rules_read_at_ == at) return;
  for (size_t i = 0; i < rules_.size(); ++i) {
    if (rules_[i].rule == nullptr) continue;
    Harvest(i, rules_[i]);
    between();
  }
  rules_read_at_ = std::max(rules_read_at_, at);
}

void HeldTable::Free(Id id) {
  if (auto node = outcomes_.extract(id)) {
    for (CountNote* note : node.mapped().notes) parts_.journal.Close(note);
    parts_.bpf.table->Steps().Release(*node.mapped().steps);
  } else {
    parts_.journal.Close(std::exchange(rules_[id], {}).note);
  }
  table_->Free(id);
}

bool HeldTable::Sweep() {
  // A failover takes the lock some ten times, and may wait for this much work each time.
  size_t allowance = 64;
  // Returns whether it has come to the end.
  const auto go_through = [&](const std::vector<Id>& ids, size_t& done, auto visit) {
    for (; done < ids.size() && allowance > 0; --allowance) visit(ids[done++]);
    return done == ids.size();
  };
  for (; withdrawn_ && emptied_ < rules_.size(); ++emptied_) {
    const Id id = emptied_;
    if (rules_[emptied_].rule == nullptr || !table_->IsAlive(id)) continue;
    if (--allowance == 0) return true;
    Remove(id);
  }
  if (withdrawn_) Published();

  const uint64_t committed = parts_.journal.Committed();
  const auto unlink = [&](Id id) {
    const auto outcome = outcomes_.find(id);
    outcome != outcomes_.end() ? Harvest(id, outcome->second) : Harvest(id, rules_[id]);
    table_->Unlink(id);
  };
  for (Turnover& turnover : turnovers_) {
    if (turnover.harvested_at || !parts_.bpf.grace->Passed(turnover.ticket)) continue;
    if (!go_through(turnover.removed, turnover.unlinked, unlink)) return true;
    turnover.harvested_at = committed;
    turnover.ticket = parts_.bpf.grace->Request();
  }
  for (; !turnovers_.empty(); turnovers_.pop_front()) {
    Turnover& oldest = turnovers_.front();
    if (oldest.harvested_at.value_or(committed) == committed) break;
    if (!parts_.bpf.grace->Passed(oldest.ticket)) break;
    // In this order, since an entry is settled only once those that it replaced have gone.
    if (!go_through(oldest.removed, oldest.freed, [&](Id id) { Free(id); }) ||
        !go_through(oldest.added, oldest.settled, [&](Id id) { table_->Settle(id); })) {
      return true;
    }
  }
  return !withdrawn_ && table_->Compact();
}

}  // namespace flowtier
