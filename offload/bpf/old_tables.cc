#include "offload/bpf/old_tables.h"

#include <bpf/bpf.h>

#include "offload/bpf/base/libbpf.h"
#include "offload/bpf/table/totals.h"

namespace flowtier {

class OldTables::Entry final : public Tier::Entry {
 public:
  Entry(const OldTables& owner, std::shared_ptr<const Maps> maps, FlowNote note)
      : owner_(owner), maps_(std::move(maps)), note_(std::move(note)) {}

  Counts Harvest() override { return note_.Advance(maps_->Read(PlaceOf(note_))); }

  // It stops when its programs are replaced.
  void Withdraw() override {}
  bool Settled() const override { return owner_.Settled(); }

 private:
  FlowNote& Note() override { return note_; }

  const OldTables& owner_;
  const std::shared_ptr<const Maps> maps_;
  FlowNote note_;
};

Counts OldTables::Maps::Read(Place place) const {
  const ft_totals* totals = place.has_totals ? Find<ft_totals>(place.counts) : nullptr;
  const MapWord more = totals != nullptr ? MapWord{totals->map_id, totals->word} : MapWord{};
  if (totals != nullptr && totals->per_cpu != 0 && Find<Counts>(more) != nullptr) {
    const Map& map = by_id_.at(more.map_id);
    return ReadTotals(*totals, Find<Counts>(more), map.elements, map.element_bytes);
  }
  if (const auto* packed = Find<uint32_t>(more)) return ReadTotals(*totals, *packed);
  const auto* counts = Find<Counts>(place.counts);
  return counts != nullptr ? ReadCounts(counts) : Counts();
}

void OldTables::Hold(Place place, int program) {
  HoldMap(place.counts.map_id, program);
  const ft_totals* totals = place.has_totals ? maps_->Find<ft_totals>(place.counts) : nullptr;
  if (totals != nullptr) HoldMap(totals->map_id, program);
}

void OldTables::HoldMap(uint32_t id, int program) {
  if (id == 0) return;
  const auto [held, is_new] = maps_->by_id_.try_emplace(id);
  if (!is_new) return;
  const Descriptor map(bpf_map_get_fd_by_id(id));
  const bpf_map_info info = MapInfo(map.Get());
  auto memory = Mapping::Create(size_t{info.max_entries} * info.value_size, map.Get());
  if (!memory.ok()) return;
  held->second = {*std::move(memory), info.max_entries, info.value_size,
                  MapReference(map.Get(), program)};
}

std::unique_ptr<Tier::Entry> OldTables::Open(FlowNote note) {
  return std::make_unique<Entry>(*this, maps_, std::move(note));
}

}  // namespace flowtier
