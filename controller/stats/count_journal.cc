#include "controller/stats/count_journal.h"

#include "datapath/base/status_macros.h"
#include "datapath/translate/counters.h"

namespace flowtier {
namespace {

constexpr uint32_t kTablesVersion = 2;
constexpr uint32_t kVersion1NoteBytes = 64;
static_assert(sizeof(CountNote) == 72 && offsetof(CountNote, has_totals) == kVersion1NoteBytes);

// Lists the totals, in place of adding to them.
struct KeyList {
  using Kind = CounterKey::Kind;

  void Credit(const RulePtr& rule, Counts /*counts*/) { keys.push_back({Kind::kRule, rule->id}); }
  void Received(PortId port, Counts /*counts*/) {
    keys.push_back({Kind::kPortReceived, Raw(port)});
  }
  void Sent(PortId port, Counts /*counts*/) { keys.push_back({Kind::kPortSent, Raw(port)}); }
  void Drop(DropReason reason, uint64_t /*packets*/) { keys.push_back(CounterKey::OfDrop(reason)); }

  std::vector<CounterKey> keys;
};

}  // namespace

std::vector<CounterKey> TotalsOf(const Flow& flow) {
  KeyList list;
  CreditFlow(list, flow.InPort(), flow.verdict, {});
  return std::move(list.keys);
}

absl::StatusOr<CountJournal> CountJournal::Open(const std::filesystem::path& path, Epochs epochs) {
  const MappedFile::Format format = {kTablesVersion, sizeof(CountNote), epochs.lineage};
  RETURN_IF_ERROR(MappedFile::Extend(path, {1, kVersion1NoteBytes, epochs.lineage}, format));
  ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(path, format));
  return CountJournal(std::move(file), epochs);
}

std::vector<CountNote*> CountJournal::TakeInherited() {
  std::vector<CountNote*> notes;
  const MutexLock lock(file_->mutex);
  for (void* record : file_->notes.TakeInherited()) {
    notes.emplace_back(static_cast<CountNote*>(record))->harvested.UndoAfter(Committed());
  }
  return notes;
}

}  // namespace flowtier
