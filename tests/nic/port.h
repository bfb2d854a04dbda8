// A port of the NIC: the representor that the host sees, and the device at the far end of its wire.
//
//   nicNfar <--wire--> embedded switch <--misses, and what the host sends--> nicN
//
// Neither has an rtnl kind. Like hardware they cannot be deleted, and they return to the initial
// namespace when theirs dies.

#ifndef FLOWTIER_TESTS_NIC_PORT_H_
#define FLOWTIER_TESTS_NIC_PORT_H_

#include <linux/netdevice.h>

struct port {
  unsigned int number;  // From 1.
  struct net_device* host;
  struct net_device* far;
  struct list_head rules;  // The embedded switch's, in order of priority.
  bool unlocked;           // What the bound tc block was told.
};

// Allocates both devices of a zeroed port, for `net`, and leaves registering them to the caller.
// Call port_free even if it fails.
int port_init(struct port* port, unsigned int number, struct net* net);
void port_free(struct port* port);

// The last port, which is the only one that tunnels use.
struct port* port_uplink(void);

// Null unless `device` is one of this NIC's representors.
struct port* port_of(const struct net_device* device);

#endif  // FLOWTIER_TESTS_NIC_PORT_H_
