#include "controller/whole/held_table.h"

#include <algorithm>

#include "datapath/base/status_macros.h"
#include "offload/bpf/steps.h"

namespace flowtier {

absl::StatusOr<std::unique_ptr<HeldTable>> HeldTable::Create(const WholeTableParts& parts,
                                                             uint32_t place, uint8_t number,
                                                             const Classifier& rules) {
  std::vector<RulePtr> all;
  all.reserve(rules.Size());
  rules.ForEach({}, [&](const RulePtr& rule) { all.push_back(rule); });
  std::ranges::reverse(all);  // If classes run out, the rules for everything else have theirs.
  const size_t capacity = all.size() + all.size() / 4 + 2 * kMostOutcomes;
  ASSIGN_OR_RETURN(auto table, WholeTable::Create(*parts.bpf.maps, place, capacity, all));
  std::unique_ptr<HeldTable> self(new HeldTable(parts, place, number, std::move(table)));
  self->rules_.resize(capacity);
  std::vector<Line> lines;
  lines.reserve(all.size());
  for (const RulePtr& rule : all) lines.push_back(self->AddRule(rule));
  self->table_->MakeAddressIndex(lines);
  for (const Line line : lines) self->AddToIndex(line);
  return self;
}

// The new rules come first, so that a class outlasts the replacement of its only rule.
bool HeldTable::Change(absl::Span<const RulePtr> removed, absl::Span<const RulePtr> added) {
  if (!table_->HasRoom(added, kMostOutcomes)) return false;
  const size_t first = open_.removed.size();
  for (const RulePtr& rule : removed) {
    const Line line = table_->FindRule(rule->spec);
    Harvest(line, RuleAt(line));  // For the event that tells of its going.
    Remove(line);
  }
  for (const RulePtr& rule : added) open_.added.push_back(AddRule(rule));
  for (const Line line : absl::MakeSpan(open_.removed).subspan(first)) {
    classes_.Remove(table_->ClassOf(line));
  }
  return true;
}

bool HeldTable::Close(const Pipeline& pipeline, const Pipeline::Bridge& bridge, bool replan) {
  if (classes_.TakeChanged() || matched_ != table_->Matched() || replan) Replan(pipeline, bridge);
  table_->Advance();
  has_sufficed_ |= !ran_out_;
  return !ran_out_ || !has_sufficed_;
}

void HeldTable::Published() {
  if (open_.removed.empty() && open_.added.empty()) return;
  turnovers_.emplace_back(std::exchange(open_, {})).ticket = parts_.bpf.grace->Request();
}

void HeldTable::Withdraw() {
  for (const auto& [identity, line] : planned_) Remove(line);
  withdrawn_ = true;
}

CountNote* HeldTable::Note(CounterKey total, Line line) const {
  return parts_.journal.Write(total, table_->LocateCounts(line));
}

HeldTable::Line HeldTable::AddRule(const RulePtr& rule) {
  const Line line = table_->AddRule(rule->spec, classes_.Add(rule));
  RuleAt(line) = {rule, {}, Note({CounterKey::Kind::kRule, rule->id}, line)};
  if (rule->spec.idle_timeout != 0) with_idle_timeout_.insert(line);
  return line;
}

void HeldTable::AddToIndex(Line rule) {
  table_->AddToIndex(
      rule, [&](MapWord packed) { CountJournal::AddPackedCounter(RuleAt(rule).note, packed); });
}

HeldTable::Line HeldTable::AddOutcome(Outcome outcome) {
  StepStore::List* steps = parts_.bpf.table->Steps().Hold(EncodeSteps(outcome.flow, outcome.hooks));
  if (steps == nullptr) return 0;
  const Line line =
      table_->AddOutcome(outcome.guard, outcome.action_class, outcome.ttl, steps->second.first);
  if (line == 0) {
    parts_.bpf.table->Steps().Release(*steps);
    ran_out_ = true;
    return 0;
  }
  OutcomeEntry& entry = outcomes_[line] = {std::move(outcome), steps};
  for (const CounterKey total : TotalsOf(entry.outcome.flow)) {
    entry.notes.push_back(Note(total, line));
  }
  return line;
}

void HeldTable::Remove(Line line) {
  table_->Remove(line);
  with_idle_timeout_.erase(line);
  open_.removed.push_back(line);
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
    const Line line = old != stale.end() && outcomes_.at(old->second).outcome.SameAs(outcome)
                          ? stale.extract(old).mapped()
                          : AddOutcome(std::move(outcome));
    if (line == 0) {
      refusals_[whose] = "the BPF table has no room for its actions or its mask";
      continue;
    }
    planned_[identity] = line;
    served_.insert(whose);
    ft_shortcut& shortcut = ports_[whose.second];
    if (shortcut.word == 0) shortcut = table_->Shortcut(line);
  }
  for (const auto& [identity, line] : stale) Remove(line);
}

uint32_t HeldTable::ClassOf(const Rule* rule) const {
  if (rule == nullptr) return ActionClasses::kMiss;
  const Line line = table_->FindRule(rule->spec);
  return line != 0 ? table_->ClassOf(line) : ActionClasses::kUnclassed;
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
  for (const auto& [identity, line] : planned_) {
    const Outcome& outcome = outcomes_.at(line).outcome;
    if (outcome.action_class == action_class && outcome.Covers(key)) return &outcome;
  }
  const auto refusal = refusals_.find({action_class, PortId{ntohs(key.in_port)}});
  if (refusal != refusals_.end()) return absl::NotFoundError(refusal->second);
  return absl::NotFoundError(
      "its way to the table, or its tags, type or protocol, are none that were planned for");
}

void HeldTable::Harvest(Line line, RuleEntry& entry) {
  const Counts read = table_->Read(line);
  if (!read.Exceeds(entry.read)) return;
  parts_.journal.Advance(entry.note, read);
  parts_.counters.Credit(entry.rule, read - std::exchange(entry.read, read));
}

void HeldTable::Harvest(Line line, OutcomeEntry& entry) {
  const Counts read = table_->Read(line);
  if (read == entry.read) return;
  for (CountNote* note : entry.notes) parts_.journal.Advance(note, read);
  const Flow& flow = entry.outcome.flow;
  parts_.counters.Credit(flow.InPort(), flow.verdict, read - std::exchange(entry.read, read));
  ++busy_harvests_;
}

void HeldTable::Harvest() {
  for (auto& [line, entry] : outcomes_) Harvest(line, entry);
  if (rules_read_at_ == busy_harvests_) return;
  for (const Line line : with_idle_timeout_) Harvest(line, RuleAt(line));
}

void HeldTable::HarvestRules(absl::FunctionRef<void()> between) {
  Harvest();
  const uint64_t at = busy_harvests_;
  if (rules_read_at_ == at) return;
  for (size_t i = 0; i < rules_.size(); ++i) {
    if (rules_[i].rule == nullptr) continue;
    Harvest(table_->FirstLine() + i, rules_[i]);
    between();
  }
  rules_read_at_ = std::max(rules_read_at_, at);
}

void HeldTable::Free(Line line) {
  if (auto node = outcomes_.extract(line)) {
    for (CountNote* note : node.mapped().notes) parts_.journal.Close(note);
    parts_.bpf.table->Steps().Release(*node.mapped().steps);
  } else {
    parts_.journal.Close(std::exchange(RuleAt(line), {}).note);
  }
  table_->Free(line);
}

bool HeldTable::Sweep() {
  size_t allowance = 2048;
  // Returns whether it has come to the end.
  const auto go_through = [&](const std::vector<Line>& lines, size_t& done, auto visit) {
    for (; done < lines.size() && allowance > 0; --allowance) visit(lines[done++]);
    return done == lines.size();
  };
  for (; withdrawn_ && emptied_ < rules_.size(); ++emptied_) {
    const Line line = table_->FirstLine() + emptied_;
    if (rules_[emptied_].rule == nullptr || !table_->IsAlive(line)) continue;
    if (--allowance == 0) return true;
    Remove(line);
  }
  if (withdrawn_) Published();

  const uint64_t committed = parts_.journal.Committed();
  const auto unlink = [&](Line line) {
    const auto outcome = outcomes_.find(line);
    outcome != outcomes_.end() ? Harvest(line, outcome->second) : Harvest(line, RuleAt(line));
    table_->Unlink(line);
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
    // In this order, so that a rule can have the slot of one that it replaced.
    if (!go_through(oldest.removed, oldest.freed, [&](Line line) { Free(line); }) ||
        !go_through(oldest.added, oldest.indexed, [&](Line line) { AddToIndex(line); })) {
      return true;
    }
  }
  return false;
}

}  // namespace flowtier
