// OldTables: the BPF tables of earlier daemons, which go on counting until their programs have been
// replaced. Nothing is known of their layout but where the counts are, and their form. For one
// thread at a time.

#ifndef FLOWTIER_OFFLOAD_BPF_OLD_TABLES_H_
#define FLOWTIER_OFFLOAD_BPF_OLD_TABLES_H_

#include <cstdint>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "offload/bpf/base/grace_periods.h"
#include "offload/bpf/base/map_reference.h"
#include "offload/restart/count_note.h"
#include "offload/tier.h"

namespace flowtier {

class OldTables {
 public:
  // Where some packets and bytes lie side by side.
  struct Place {
    MapWord counts;
    bool has_totals = false;  // They begin an ft_totals.
  };

  class Maps {
   public:
    // Zero if the map is gone.
    Counts Read(Place place) const;

    // Null if the map is gone, or too small.
    template <typename T>
    const T* Find(MapWord word) const {
      const auto map = by_id_.find(word.map_id);
      if (map == by_id_.end() || word.Offset() % alignof(T) != 0) return nullptr;
      const auto& [memory, elements, element_bytes, reference] = map->second;
      return word.Offset() + sizeof(T) <= elements * element_bytes ? memory.At<T>(word.Offset())
                                                                   : nullptr;
    }

   private:
    friend class OldTables;

    struct Map {
      Mapping memory;
      size_t elements = 0;
      size_t element_bytes = 0;
      MapReference reference;
    };

    absl::flat_hash_map<uint32_t, Map> by_id_;
  };

  static Place PlaceOf(const FlowNote& note) {
    return {MapWord::At(note->map.id, note->map.offset), note->has_totals};
  }

  // It must outlive its entries.
  explicit OldTables(GracePeriods& grace) : grace_(grace) {}

  // Keeps the maps that have those counts from being freed with their programs, by tying them to
  // `program`, which is to replace those.
  void Hold(Place place, int program);
  std::shared_ptr<const Maps> Held() const { return maps_; }

  // For a note whose table is held, an entry that only drains. One whose table is gone has nothing
  // to count.
  std::unique_ptr<Tier::Entry> Open(FlowNote note);

  // Call it once no device has the old programs. Their tables are freed as the entries go.
  void Replaced() {
    maps_ = std::make_shared<Maps>();
    replaced_ = grace_.Request();
  }
  bool Settled() const { return replaced_ != 0 && grace_.Passed(replaced_); }

 private:
  class Entry;

  void HoldMap(uint32_t id, int program);

  GracePeriods& grace_;
  std::shared_ptr<Maps> maps_ = std::make_shared<Maps>();
  GracePeriods::Ticket replaced_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_OLD_TABLES_H_
