#include "controller/whole/count_notes.h"

namespace flowtier {

using enum Tally::Kind;

std::vector<Tally::Key> TotalsOf(const Flow& flow) {
  const Verdict& verdict = flow.verdict;
  std::vector<Tally::Key> totals = {{kPortReceived, Raw(flow.InPort())}};
  for (const RulePtr& rule : verdict.rules) totals.push_back({kRule, rule->id});
  for (const Step& step : verdict.steps) {
    if (step.SendsEveryPacket()) totals.push_back({kPortSent, Raw(step.port)});
  }
  if (verdict.steps.empty()) totals.push_back(Tally::DropKey(verdict.drop_reason));
  const Dependencies& dependencies = verdict.dependencies.OrDefault();
  for (const auto& [from, to] : dependencies.patches) {
    totals.insert(totals.end(), {{kPortSent, Raw(from)}, {kPortReceived, Raw(to)}});
  }
  for (const DropReason reason : dependencies.lost_copies) totals.push_back(Tally::DropKey(reason));
  return totals;
}

InheritedCounts::InheritedCounts(CountJournal& journal, OldTables& old_tables, int program,
                                 Ledger& ledger)
    : journal_(journal), old_tables_(old_tables), ledger_(ledger), notes_(journal.TakeInherited()) {
  for (const CountNote* note : notes_) {
    for (const uint32_t id : {note->counts.map_id, note->packed.map_id}) {
      if (id != 0 && !maps_.contains(id)) maps_[id] = old_tables.Hold(id, program);
    }
  }
}

void InheritedCounts::SetRules(const std::vector<RulePtr>& rules) {
  if (notes_.empty()) return;
  rules_.reserve(rules.size());
  for (const RulePtr& rule : rules) rules_[rule->id] = rule;
}

void InheritedCounts::Harvest() {
  if (notes_.empty() || finished_at_ == journal_.Committed()) return;
  if (finished_at_) {
    for (CountNote* note : std::exchange(notes_, {})) journal_.Close(note);
    maps_.clear();
    return rules_.clear();
  }
  if (old_tables_.Settled()) finished_at_ = journal_.Committed();
  for (CountNote* note : notes_) {
    const Counts known = note->harvested.Get();
    const Counts read = Read(*note);
    if (!read.Exceeds(known)) continue;
    journal_.Advance(note, read);
    Credit(Tally::Key::Unpack(note->total), read - known);
  }
}

Counts InheritedCounts::Read(const CountNote& note) const {
  Counts read = maps_.at(note.counts.map_id)->Read(note.counts.Offset());
  if (note.packed.map_id == 0) return read;
  return read +=
         CountNote::InPackedCounter(maps_.at(note.packed.map_id)->ReadWord(note.packed.Offset()));
}

void InheritedCounts::Credit(Tally::Key total, Counts counts) {
  const auto port = static_cast<PortId>(total.id % FT_MAX_PORTS);
  if (total.kind == kPortReceived) ledger_.Received(port, counts);
  if (total.kind == kPortSent) ledger_.Sent(port, counts.packets);
  if (total.kind == kRule && rules_.contains(total.id)) ledger_.Credit(rules_[total.id], counts);
  for (size_t i = 0; total.kind == kDrop && i < kDropReasons; ++i) {
    const auto reason = static_cast<DropReason>(i);
    if (Tally::DropKey(reason).id == total.id) ledger_.Drop(reason, counts.packets);
  }
}

}  // namespace flowtier
