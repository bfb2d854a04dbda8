// Runs the meter of a step, for both hooks.

#ifndef FLOWTIER_BPF_METERS_H_
#define FLOWTIER_BPF_METERS_H_

#include "bpf/ports.h"
#include "bpf/steps.h"

struct ft_metered {
  __u32 index;
  __u32 packets;
  __u32 bytes;
};

// Counts the packets for the ports of the steps up to the next meter.
static __always_inline bool ft_count_metered_send(const struct ft_step* step,
                                                  struct ft_metered* walk) {
  walk->bytes += walk->packets * FT_VLAN_BYTES * (step->vlan_pushes - step->vlan_pops);
  if (step->target == FT_TARGET_PORT || step->target == FT_TARGET_TUNNEL) {
    ft_count_for_port(FT_METERED_PACKETS, step->port, walk->packets);
    ft_count_for_port(FT_METERED_BYTES, step->port, walk->bytes);
  }
  return step->target != FT_TARGET_METER;
}
FT_STEP_WALK(ft_count_metered_sends, struct ft_metered, ft_count_metered_send)

// Counts the packets, whether it admits or refuses them.
__noinline int ft_run_meter(const struct ft_step* step, __u32 packets, __u32 bytes) {
  if (!step) return false;
  struct ft_meter* meter = ft_element(&meters, step->port);
  if (!meter || !packets || !ft_meter_admits(meter, bpf_ktime_get_ns(), packets, bytes)) {
    ft_count(FT_DROP_METER, packets);
    return false;
  }
  ft_count_metered_sends(&(struct ft_metered){step->next, packets, bytes});
  return true;
}

#endif  // FLOWTIER_BPF_METERS_H_
