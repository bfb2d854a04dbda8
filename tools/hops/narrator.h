// Narrator: puts names to the events of a journey. For one thread at a time.

#ifndef FLOWTIER_TOOLS_HOPS_NARRATOR_H_
#define FLOWTIER_TOOLS_HOPS_NARRATOR_H_

#include <string>

#include "tools/hops/journeys.h"
#include "tools/hops/switch_view.h"
#include "tools/hops/tracer.h"
#include "tools/os/namespaces.h"

namespace flowtier::hops {

class Narrator {
 public:
  Narrator(const Tracer& tracer, SwitchView& view) : tracer_(tracer), view_(view) {}

  // While the namespaces of these events are likely still to exist.
  void LearnNames(const Events& events);

  Journey Tell(const Events& events);

 private:
  Stop StopAt(const ft_hop_device& device, uint64_t nanoseconds, std::string event) const;
  std::string TierAt(const ft_hop_event& event, const ft_hop_event* next);
  std::string WhyDropped(const ft_hop_event& event);
  std::string WhySwitchDrops(const ft_hop_device& device, const ft_key& packet);

  const Tracer& tracer_;
  SwitchView& view_;
  absl::flat_hash_map<uint64_t, std::string> names_;  // Of namespaces.
};

}  // namespace flowtier::hops

#endif  // FLOWTIER_TOOLS_HOPS_NARRATOR_H_
