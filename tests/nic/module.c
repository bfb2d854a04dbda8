// A simulated NIC that offloads flower rules, for the test VM. Loading the module plugs it into the
// caller's network namespace, and unloading it pulls it out, wherever its devices have gone.

#include <linux/module.h>
#include <linux/nsproxy.h>
#include <linux/rtnetlink.h>
#include <linux/sched.h>

#include "flower.h"
#include "knobs.h"
#include "port.h"

enum { MAX_PORTS = 64 };

static struct port ports[MAX_PORTS];
static unsigned int port_count;

static int add_port(struct net* net) {
  struct port* port = &ports[port_count++];
  const int error = port_init(port, port_count, net);
  return error ?: register_netdev(port->host) ?: register_netdev(port->far);
}

static void queue_removal(struct net_device* device, struct list_head* queue) {
  if (device && device->reg_state == NETREG_REGISTERED) unregister_netdevice_queue(device, queue);
}

// All devices stop before any is freed, because each can send frames to the others.
static void remove_ports(void) {
  LIST_HEAD(queue);
  rtnl_lock();
  for (unsigned int i = 0; i < port_count; i++) {
    queue_removal(ports[i].host, &queue);
    queue_removal(ports[i].far, &queue);
  }
  unregister_netdevice_many(&queue);
  rtnl_unlock();
  for (unsigned int i = 0; i < port_count; i++) port_free(&ports[i]);
}

static int __init plug(void) {
  int error = 0;
  if (knobs.ports < 1 || knobs.ports > MAX_PORTS) {
    pr_err(KBUILD_MODNAME ": ports must be from 1 to %d\n", MAX_PORTS);
    return -EINVAL;
  }
  while (!error && port_count < knobs.ports) error = add_port(current->nsproxy->net_ns);
  if (!error) error = flower_watch_tunnels();
  if (error) remove_ports();
  // A device's name is taken. modprobe would read EEXIST as "already loaded", and succeed.
  return error == -EEXIST ? -EBUSY : error;
}

static void __exit unplug(void) {
  flower_unwatch_tunnels();
  remove_ports();
}

module_init(plug);
module_exit(unplug);
MODULE_DESCRIPTION("A simulated NIC that offloads flower rules");
// The kernel keeps part of its networking interface for GPL-compatible modules.
MODULE_LICENSE("Dual BSD/GPL");
