// The kernel's tunnel devices, which rules name to say which outer headers they mean.

#ifndef FLOWTIER_TESTS_NIC_TUNNEL_DEVICE_H_
#define FLOWTIER_TESTS_NIC_TUNNEL_DEVICE_H_

#include <linux/netdevice.h>

#include "frame.h"

// TUNNEL_TYPE_NONE for any other device, or for null.
enum tunnel_type tunnel_device_type(const struct net_device* device);

// Refuses a tunnel device, or a UDP port of its type, that the NIC does not serve.
int tunnel_device_check(const struct net_device* device, __be16 udp_port,
                        struct netlink_ext_ack* extack);

#endif  // FLOWTIER_TESTS_NIC_TUNNEL_DEVICE_H_
