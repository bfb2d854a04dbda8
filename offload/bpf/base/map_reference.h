// MapReference: keeps another daemon's map alive for as long as one of this daemon's programs is,
// even if this daemon is killed. Destroying it lets the map go.
//
// A map that is bound to a program stays until the program goes. So what is bound is a map of maps,
// with the real one as its only element, which can be deleted.

#ifndef FLOWTIER_OFFLOAD_BPF_BASE_MAP_REFERENCE_H_
#define FLOWTIER_OFFLOAD_BPF_BASE_MAP_REFERENCE_H_

#include <utility>

#include "datapath/base/posix.h"

namespace flowtier {

class MapReference {
 public:
  MapReference() = default;
  // If the kernel refuses, it keeps nothing, and a kill may cost the map's last counts.
  MapReference(int map, int program);

  MapReference(MapReference&&) = default;
  MapReference& operator=(MapReference other) noexcept {
    std::swap(box_, other.box_);
    return *this;
  }
  ~MapReference();

 private:
  Descriptor box_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_BASE_MAP_REFERENCE_H_
