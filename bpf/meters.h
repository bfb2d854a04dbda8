// Runs the meter of a step, for both hooks.

#ifndef FLOWTIER_BPF_METERS_H_
#define FLOWTIER_BPF_METERS_H_

#include "bpf/steps.h"

// Counts the walk's number of packets for the ports of the steps up to the next meter.
static __always_inline bool ft_count_metered_send(const struct ft_step* step,
                                                  struct ft_walk* walk) {
  struct ft_metered_sends* sends = ft_element(&metered_sends, 0);
  if (!sends || step->target == FT_TARGET_METER) return false;
  if (step->target != FT_TARGET_HOST) {
    __sync_fetch_and_add(&sends->packets[step->port % FT_MAX_PORTS], walk->number);
  }
  return true;
}
FT_STEP_WALK(ft_count_metered_sends, struct ft_walk, ft_count_metered_send)

// Counts the packets, whether it admits or refuses them.
__noinline int ft_run_meter(const struct ft_step* step, __u32 packets, __u32 bytes) {
  if (!step) return false;
  struct ft_meter* meter = ft_element(&meters, step->port);
  if (!meter || !packets || !ft_meter_admits(meter, bpf_ktime_get_ns(), packets, bytes)) {
    ft_count(FT_DROP_METER, packets);
    return false;
  }
  ft_count_metered_sends(&(struct ft_walk){step->next, packets});
  return true;
}

#endif  // FLOWTIER_BPF_METERS_H_
