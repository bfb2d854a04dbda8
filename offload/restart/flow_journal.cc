#include "offload/restart/flow_journal.h"

#include "datapath/base/status_macros.h"
#include "datapath/translate/stage.h"

namespace flowtier {
namespace {

constexpr uint32_t kJournalVersion = 3;
constexpr uint32_t kVersion1Bytes = 336;
static_assert(sizeof(FlowRecord) == 352 && offsetof(FlowRecord, stage) == kVersion1Bytes &&
              std::is_trivially_copyable_v<FlowRecord>);

}  // namespace

Counts FlowNote::Advance(Counts total) const {
  const Counts known = record_->harvested.Get();
  if (total == known || total.packets < known.packets || total.bytes < known.bytes) return {};
  record_->harvested.Set(total, journal_->committed_ != nullptr ? *journal_->committed_ + 1 : 0);
  return total - known;
}

void FlowNote::SetRules(const Flow& flow) const {
  const auto& rules = flow.verdict.rules;
  record_->rule_count = rules.size();
  if (rules.size() > record_->rules.size()) return;
  for (size_t i = 0; i < rules.size(); ++i) record_->rules[i] = rules[i]->id;
}

void FlowNote::Close() {
  if (in_memory_ == nullptr) journal_->file_->Free(record_);
  *this = {};
}

absl::StatusOr<std::unique_ptr<FlowJournal>> FlowJournal::Open(const std::filesystem::path& path,
                                                               Epochs epochs) {
  auto self = std::make_unique<FlowJournal>();
  const MappedFile::Format format = {kJournalVersion, sizeof(FlowRecord), epochs.lineage};
  RETURN_IF_ERROR(MappedFile::Extend(path, {1, kVersion1Bytes, epochs.lineage}, format));
  ASSIGN_OR_RETURN(self->file_, MappedFile::Open(path, format));
  self->committed_ = epochs.committed;
  return self;
}

std::vector<FlowNote> FlowJournal::TakeInherited() {
  std::vector<FlowNote> notes;
  for (void* record : file_->TakeInherited()) {
    FlowNote& note = notes.emplace_back();
    note.journal_ = this;
    note.record_ = static_cast<FlowRecord*>(record);
    note->harvested.UndoAfter(*committed_);
  }
  return notes;
}

FlowNote FlowJournal::Begin(const Flow& flow) {
  FlowNote note;
  note.journal_ = this;
  note.record_ = file_ ? static_cast<FlowRecord*>(file_->Allocate()) : nullptr;
  if (note.record_ == nullptr) {
    note.in_memory_ = std::make_unique<FlowRecord>();
    note.record_ = note.in_memory_.get();
  }
  note->key = flow.key;
  note->mask = *flow.mask;
  note->ahead = flow.ahead;
  if (const Stage* stage = flow.verdict.OwnStage()) note->stage = stage->id;
  if (const Stage* next = flow.verdict.NextStage()) note->next_stage = next->id;
  note.SetRules(flow);
  return note;
}

}  // namespace flowtier
