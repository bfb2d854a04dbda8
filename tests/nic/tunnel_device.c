#include "tunnel_device.h"

#include <net/geneve.h>
#include <net/vxlan.h>

#include "port.h"
#include "refuse.h"

enum tunnel_type tunnel_device_type(const struct net_device* device) {
  if (!device) return TUNNEL_TYPE_NONE;
  if (netif_is_vxlan(device)) return TUNNEL_TYPE_VXLAN;
  return netif_is_geneve(device) ? TUNNEL_TYPE_GENEVE : TUNNEL_TYPE_NONE;
}

int tunnel_device_check(const struct net_device* device, __be16 udp_port,
                        struct netlink_ext_ack* extack) {
  if (!net_eq(dev_net(device), dev_net(port_uplink()->host))) {
    return REFUSE(extack, "The tunnel device is not in the uplink's namespace");
  }
  // The parser tells the two types apart by this.
  if ((udp_port == htons(GENEVE_UDP_PORT)) != netif_is_geneve(device)) {
    return REFUSE(extack, "UDP port 6081 is Geneve's, and its only one");
  }
  const struct vxlan_dev* vxlan = netif_is_vxlan(device) ? netdev_priv(device) : NULL;
  if (vxlan && vxlan->cfg.dst_port != udp_port) {
    return REFUSE(extack, "The UDP port is not the VXLAN device's");
  }
  return 0;
}
