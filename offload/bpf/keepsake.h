// Keepsake: keeps another daemon's map alive for as long as one of this daemon's programs is, even
// if this daemon is killed. Destroying it lets the map go.
//
// A map that is bound to a program stays until the program goes. So what is bound is a map of maps,
// with the real one as its only element, which can be deleted.

#ifndef FLOWTIER_OFFLOAD_BPF_KEEPSAKE_H_
#define FLOWTIER_OFFLOAD_BPF_KEEPSAKE_H_

#include <utility>

#include "datapath/posix.h"

namespace flowtier {

class Keepsake {
 public:
  Keepsake() = default;
  // If the kernel refuses, it keeps nothing, and a kill may cost the map's last counts.
  Keepsake(int map, int program);

  Keepsake(Keepsake&&) = default;
  Keepsake& operator=(Keepsake other) noexcept {
    std::swap(box_, other.box_);
    return *this;
  }
  ~Keepsake();

 private:
  Descriptor box_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_KEEPSAKE_H_
