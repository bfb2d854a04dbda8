#include "offload/bpf/old_tables.h"

#include <bpf/bpf.h>

#include <atomic>

#include "offload/bpf/programs.h"

namespace flowtier {

class OldTables::Entry final : public Tier::Entry {
 public:
  Entry(const OldTables& owner, std::shared_ptr<Table> table, FlowNote note)
      : owner_(owner), table_(std::move(table)), note_(std::move(note)) {}

  Counts Harvest() override {
    const uint64_t offset = note_->map.offset;
    if (offset % sizeof(uint64_t) != 0 || offset / 2 + sizeof(uint64_t) > table_->bytes / 2)
      return {};
    auto* words = table_->memory.At<uint64_t>(offset);
    return note_.Advance({std::atomic_ref(words[0]).load(), std::atomic_ref(words[1]).load()});
  }

  // It stops when its programs are replaced.
  void Withdraw() override {}
  bool Settled() const override { return owner_.Settled(); }

 private:
  FlowNote& Note() override { return note_; }

  const OldTables& owner_;
  const std::shared_ptr<Table> table_;
  FlowNote note_;
};

void OldTables::Hold(absl::Span<const FlowNote> notes, int program) {
  for (const FlowNote& note : notes) {
    std::shared_ptr<Table>& table = tables_[note->map.id];
    if (table != nullptr) continue;
    table = std::make_shared<Table>();
    const Descriptor map(bpf_map_get_fd_by_id(note->map.id));
    const bpf_map_info info = MapInfo(map.Get());
    const size_t bytes = size_t{info.max_entries} * info.value_size;
    if (auto memory = Mapping::Create(bytes, map.Get()); memory.ok()) {
      *table = {*std::move(memory), bytes, Keepsake(map.Get(), program)};
    }
  }
}

std::unique_ptr<Tier::Entry> OldTables::Open(FlowNote note) {
  std::shared_ptr<Table> table = tables_.at(note->map.id);
  return std::make_unique<Entry>(*this, std::move(table), std::move(note));
}

}  // namespace flowtier
