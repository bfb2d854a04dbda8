#include "datapath/translate/flow.h"

#include <array>

namespace flowtier {

// Each thread remembers those that it met last, which takes no lock and no upkeep.
std::shared_ptr<const Basis> Share(Basis basis) {
  thread_local std::array<std::shared_ptr<const Basis>, 256> recent;
  uint64_t seed = basis.tables;
  for (const RegisterChange& change : basis.registers) seed = ft_mix(seed, change.value);
  std::shared_ptr<const Basis>& known =
      recent[basis.consulted.Hash(basis.consulted, seed) % recent.size()];
  if (known == nullptr || *known != basis) known = std::make_shared<const Basis>(std::move(basis));
  return known;
}

}  // namespace flowtier
