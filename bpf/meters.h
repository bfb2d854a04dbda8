// Runs the meter of a step, for both hooks.

#ifndef FLOWTIER_BPF_METERS_H_
#define FLOWTIER_BPF_METERS_H_

#include "bpf/maps.h"

// Counts the packets that it refuses.
__noinline int ft_run_meter(__u32 index, __u32 packets, __u32 bytes) {
  struct ft_meter* meter = ft_element(&meters, index);
  if (meter && packets && ft_meter_admits(meter, bpf_ktime_get_ns(), packets, bytes)) return true;
  ft_count(FT_DROP_METER, packets);
  return false;
}

#endif  // FLOWTIER_BPF_METERS_H_
