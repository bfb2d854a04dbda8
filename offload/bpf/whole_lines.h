// WholeLines: the memory of one whole table, which is in parts that are BPF maps. They stay in
// their place until Release, however this process ends.

#ifndef FLOWTIER_OFFLOAD_BPF_WHOLE_LINES_H_
#define FLOWTIER_OFFLOAD_BPF_WHOLE_LINES_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "offload/bpf/maps.h"
#include "offload/restart/count_note.h"

namespace flowtier {

class WholeLines {
 public:
  WholeLines(BpfMaps& maps, uint32_t place) : maps_(maps), place_(place) {}

  // Adds zeroed lines at the end, and returns the first.
  absl::StatusOr<uint32_t> Append(size_t lines);
  void Release() const;

  ft_whole_line& operator[](uint32_t line) const {
    return parts_[line / FT_PART_LINES].memory.At<ft_whole_line>()[line % FT_PART_LINES];
  }

  // Where the next daemon finds what is `offset` bytes into a line.
  MapWord Locate(uint32_t line, size_t offset) const {
    return MapWord::At(parts_[line / FT_PART_LINES].map_id,
                       line % FT_PART_LINES * sizeof(ft_whole_line) + offset);
  }

 private:
  struct Part {
    Mapping memory;
    uint32_t map_id;
  };

  absl::Status AddPart();

  BpfMaps& maps_;
  const uint32_t place_;
  std::vector<Part> parts_;
  uint32_t size_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_WHOLE_LINES_H_
