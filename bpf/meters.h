// Runs the meter of a step, for both hooks.

#ifndef FLOWTIER_BPF_METERS_H_
#define FLOWTIER_BPF_METERS_H_

#include "bpf/maps.h"

// Counts packets for the ports of the steps from `index` up to the next meter.
static __always_inline void ft_count_metered_sends(__u32 index, __u32 packets) {
  struct ft_metered_sends* sends = ft_element(&metered_sends, 0);
#pragma nounroll
  for (int i = 0; sends && index && i < FT_MAX_STEPS; i++) {
    const struct ft_step* step = ft_element(&steps, index);
    if (!step || step->target == FT_TARGET_METER) return;
    if (step->target != FT_TARGET_HOST) {
      __sync_fetch_and_add(&sends->packets[step->port % FT_MAX_PORTS], packets);
    }
    index = step->next;
  }
}

// Counts the packets, whether it admits or refuses them.
__noinline int ft_run_meter(const struct ft_step* step, __u32 packets, __u32 bytes) {
  if (!step) return false;
  struct ft_meter* meter = ft_element(&meters, step->port);
  if (!meter || !packets || !ft_meter_admits(meter, bpf_ktime_get_ns(), packets, bytes)) {
    ft_count(FT_DROP_METER, packets);
    return false;
  }
  ft_count_metered_sends(step->next, packets);
  return true;
}

#endif  // FLOWTIER_BPF_METERS_H_
