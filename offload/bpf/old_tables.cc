#include "offload/bpf/old_tables.h"

#include <bpf/bpf.h>

#include <atomic>

#include "offload/bpf/libbpf.h"

namespace flowtier {

class OldTables::Entry final : public Tier::Entry {
 public:
  Entry(const OldTables& owner, std::shared_ptr<Table> table, FlowNote note)
      : owner_(owner), table_(std::move(table)), note_(std::move(note)) {}

  Counts Harvest() override {
    Counts total;
    for (uint64_t i = 0; i <= note_->more_counts; ++i) {
      total += table_->Read(note_->map.offset + i * note_->stride);
    }
    return note_.Advance(total);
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

Counts OldTables::Table::Read(uint64_t offset) const {
  if (offset % sizeof(uint64_t) != 0 || offset / 2 + sizeof(uint64_t) > bytes / 2) return {};
  auto* words = memory.At<uint64_t>(offset);
  return {std::atomic_ref(words[0]).load(), std::atomic_ref(words[1]).load()};
}

uint32_t OldTables::Table::ReadWord(uint64_t offset) const {
  if (offset % sizeof(uint32_t) != 0 || offset >= bytes) return 0;
  return std::atomic_ref(*memory.At<uint32_t>(offset)).load();
}

std::shared_ptr<const OldTables::Table> OldTables::Hold(uint32_t map_id, int program) {
  std::shared_ptr<Table>& table = tables_[map_id];
  if (table != nullptr) return table;
  table = std::make_shared<Table>();
  const Descriptor map(bpf_map_get_fd_by_id(map_id));
  const bpf_map_info info = MapInfo(map.Get());
  const size_t bytes = size_t{info.max_entries} * info.value_size;
  if (auto memory = Mapping::Create(bytes, map.Get()); memory.ok()) {
    *table = {*std::move(memory), bytes, MapReference(map.Get(), program)};
  }
  return table;
}

std::unique_ptr<Tier::Entry> OldTables::Open(FlowNote note) {
  std::shared_ptr<Table> table = tables_.at(note->map.id);
  return std::make_unique<Entry>(*this, std::move(table), std::move(note));
}

}  // namespace flowtier
