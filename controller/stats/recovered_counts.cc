#include "controller/stats/recovered_counts.h"

#include "offload/bpf/base/shared_memory.h"

namespace flowtier {

RecoveredCounts::RecoveredCounts(CountJournal& journal, OldTables& old_tables, int program,
                                 Counters& counters)
    : journal_(journal),
      old_tables_(old_tables),
      counters_(counters),
      notes_(journal.TakeInherited()) {
  for (const CountNote* note : notes_) {
    old_tables.Hold({note->counts, note->has_totals}, program);
    old_tables.Hold({note->packed}, program);
  }
  if (!notes_.empty()) maps_ = old_tables.Held();
}

void RecoveredCounts::SetRules(const std::vector<RulePtr>& rules) {
  if (notes_.empty()) return;
  rules_.reserve(rules.size());
  for (const RulePtr& rule : rules) rules_[rule->id.load()] = rule;
}

void RecoveredCounts::Harvest() {
  if (notes_.empty() || finished_at_ == journal_.Committed()) return;
  if (finished_at_) {
    for (CountNote* note : std::exchange(notes_, {})) journal_.Close(note);
    maps_.reset();
    return rules_.clear();
  }
  if (old_tables_.Settled()) finished_at_ = journal_.Committed();
  for (CountNote* note : notes_) {
    const Counts known = note->harvested.Get();
    const Counts read = Read(*note);
    if (!read.Exceeds(known)) continue;
    journal_.Advance(note, read);
    Credit(CounterKey::Unpack(note->total), read - known);
  }
}

Counts RecoveredCounts::Read(const CountNote& note) const {
  constexpr int kByteBits = 22;
  Counts read = maps_->Read({note.counts, note.has_totals});
  const auto* packed = maps_->Find<uint32_t>(note.packed);
  const uint32_t counts = packed != nullptr ? Acquire(*packed) : 0;
  return read += {counts >> kByteBits, counts % (1U << kByteBits)};
}

void RecoveredCounts::Credit(CounterKey total, Counts counts) {
  using enum CounterKey::Kind;
  const auto port = static_cast<PortId>(total.id % FT_MAX_PORTS);
  if (total.kind == kPortReceived) counters_.Received(port, counts);
  if (total.kind == kPortSent) counters_.Sent(port, counts);
  if (total.kind == kRule && rules_.contains(total.id)) counters_.Credit(rules_[total.id], counts);
  for (size_t i = 0; total.kind == kDrop && i < kDropReasons; ++i) {
    const auto reason = static_cast<DropReason>(i);
    if (CounterKey::OfDrop(reason).id == total.id) counters_.Drop(reason, counts.packets);
  }
}

}  // namespace flowtier
