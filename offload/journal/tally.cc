#include "offload/journal/tally.h"

#include "datapath/status_macros.h"

namespace flowtier {
namespace {

constexpr uint32_t kVersion = 1;
constexpr int kIdBits = 56;
constexpr uint64_t kIdMask = (uint64_t{1} << kIdBits) - 1;

uint64_t Pack(Tally::Key key) {
  return static_cast<uint64_t>(key.kind) << kIdBits | (key.id & kIdMask);
}

}  // namespace

absl::StatusOr<Tally> Tally::Open(const std::filesystem::path& path, uint64_t store) {
  ASSIGN_OR_RETURN(const uint64_t boot, BootStamp());
  ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(path, {kVersion, sizeof(Cell), store}));
  Tally self(std::move(file));
  for (void* record : self.file_.TakeInherited()) {
    auto* cell = static_cast<Cell*>(record);
    cell->counts.UndoAfter(self.Committed());
    if (!self.cells_.emplace(cell->key, cell).second) self.file_.Free(cell);  // After a power loss.
  }
  if (uint64_t& stamp = self.file_.GetHeader().words[kBoot]; stamp != boot) {
    for (const uint64_t id : self.Ids(Kind::kBpfCounter)) self.Erase({Kind::kBpfCounter, id});
    stamp = boot;
  }
  return self;
}

Counts Tally::Get(Key key) const {
  const auto found = cells_.find(Pack(key));
  return found == cells_.end() ? Counts{} : found->second->counts.Get();
}

void Tally::Set(Key key, Counts counts) {
  auto found = cells_.find(Pack(key));
  if (found == cells_.end()) {
    auto* cell = static_cast<Cell*>(file_.Allocate());
    if (cell == nullptr) return;
    cell->key = Pack(key);
    found = cells_.emplace(cell->key, cell).first;
  }
  // An idle store would still have the page written to the disk.
  DurableCounts& stored = found->second->counts;
  if (stored.Get() != counts) stored.Set(counts, Committed() + 1);
}

void Tally::Erase(Key key) {
  if (auto node = cells_.extract(Pack(key))) file_.Free(node.mapped());
}

std::vector<uint64_t> Tally::Ids(Kind kind) const {
  std::vector<uint64_t> ids;
  for (const auto& [key, cell] : cells_) {
    if (static_cast<Kind>(key >> kIdBits) == kind) ids.push_back(key & kIdMask);
  }
  return ids;
}

}  // namespace flowtier
