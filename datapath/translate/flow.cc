#include "datapath/translate/flow.h"

#include <array>

namespace flowtier {

// Each thread remembers those that it met last, which takes no lock and no upkeep.
std::shared_ptr<const Basis> Share(const Basis& basis) {
  thread_local std::array<std::shared_ptr<const Basis>, 256> recent;
  std::shared_ptr<const Basis>& known =
      recent[basis.consulted.Hash(basis.consulted, basis.tables) % recent.size()];
  if (known == nullptr || *known != basis) known = std::make_shared<const Basis>(basis);
  return known;
}

}  // namespace flowtier
