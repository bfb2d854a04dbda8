#include "controller/stats/persistent_counters.h"

#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

constexpr uint32_t kCountsVersion = 1;

}  // namespace

absl::StatusOr<PersistentCounters> PersistentCounters::Open(const std::filesystem::path& path,
                                                            uint64_t store) {
  ASSIGN_OR_RETURN(const uint64_t boot, BootStamp());
  ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(path, {kCountsVersion, sizeof(Cell), store}));
  PersistentCounters self(std::move(file));
  for (void* record : self.file_.TakeInherited()) {
    auto* cell = static_cast<Cell*>(record);
    cell->counts.UndoAfter(self.Committed());
    if (!self.cells_.emplace(cell->key, cell).second) self.file_.Free(cell);  // After a power loss.
  }
  if (uint64_t& stamp = self.file_.GetHeader().words[kBoot]; stamp != boot) {
    for (const CounterKey::Kind kind :
         {CounterKey::Kind::kBpfCounter, CounterKey::Kind::kBpfPortCounter}) {
      for (const uint64_t id : self.Ids(kind)) self.Erase({kind, id});
    }
    stamp = boot;
  }
  return self;
}

Counts PersistentCounters::Get(CounterKey key) const {
  const auto found = cells_.find(key.Packed());
  return found == cells_.end() ? Counts{} : found->second->counts.Get();
}

void PersistentCounters::Set(CounterKey key, Counts counts) {
  auto found = cells_.find(key.Packed());
  if (found == cells_.end()) {
    auto* cell = static_cast<Cell*>(file_.Allocate());
    if (cell == nullptr) return;
    cell->key = key.Packed();
    found = cells_.emplace(cell->key, cell).first;
  }
  // An idle store would still have the page written to the disk.
  DurableCounts& stored = found->second->counts;
  if (stored.Get() != counts) stored.Set(counts, Committed() + 1);
}

void PersistentCounters::Erase(CounterKey key) {
  if (auto node = cells_.extract(key.Packed())) file_.Free(node.mapped());
}

std::vector<uint64_t> PersistentCounters::Ids(CounterKey::Kind kind) const {
  std::vector<uint64_t> ids;
  for (const auto& [word, cell] : cells_) {
    if (const CounterKey key = CounterKey::Unpack(word); key.kind == kind) ids.push_back(key.id);
  }
  return ids;
}

}  // namespace flowtier
