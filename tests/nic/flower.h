// The driver's side of tc offload.

#ifndef FLOWTIER_TESTS_NIC_FLOWER_H_
#define FLOWTIER_TESTS_NIC_FLOWER_H_

#include <linux/netdevice.h>

// A port's ndo_setup_tc.
int flower_setup_tc(struct net_device* device, enum tc_setup_type type, void* request);

// Starts and stops taking the filters of tunnel devices, through the kernel's indirect blocks.
int flower_watch_tunnels(void);
void flower_unwatch_tunnels(void);

#endif  // FLOWTIER_TESTS_NIC_FLOWER_H_
