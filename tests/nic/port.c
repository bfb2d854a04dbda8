#include "port.h"

#include <linux/etherdevice.h>
#include <linux/ethtool.h>

#include "eswitch.h"
#include "flower.h"
#include "knobs.h"
#include "link.h"

// The private area of both devices.
struct end {
  struct port* port;
};

static struct port* uplink;

static struct port* owner(const struct net_device* device) {
  const struct end* end = netdev_priv(device);
  return end->port;
}

// Serves as ndo_open and ndo_stop, in which netif_running already gives the new state.
static int update_carrier(struct net_device* device) {
  const struct port* port = owner(device);
  if (netif_running(port->host) && netif_running(port->far)) {
    netif_carrier_on(port->host);
    netif_carrier_on(port->far);
  } else {
    netif_carrier_off(port->host);
    netif_carrier_off(port->far);
  }
  return 0;
}

// Without IFF_UNICAST_FLT, the kernel makes a device promiscuous when it needs a second address.
static bool passes_mac_filter(const struct net_device* device, const u8* destination) {
  return (READ_ONCE(device->flags) & IFF_PROMISC) || is_multicast_ether_addr(destination) ||
         ether_addr_equal_unaligned(destination, device->dev_addr);
}

// As in a real embedded switch, the rules come before the host's MAC filter.
static void receive_from_wire(const struct port* port, const u8* frame, size_t length) {
  if (!link_receive(port->host, frame, length) || eswitch_handle(port, frame, length)) return;
  if (passes_mac_filter(port->host, frame)) link_deliver(port->host, frame, length);
}

static netdev_tx_t transmit(struct sk_buff* skb, struct net_device* device) {
  const struct port* port = owner(device);
  if (skb->len < ETH_HLEN || skb_linearize(skb)) {
    DEV_STATS_INC(device, tx_dropped);
  } else if (device == port->host) {
    link_send(device, port->far, skb->data, skb->len);
  } else if (link_transmit(device, skb->data, skb->len)) {
    receive_from_wire(port, skb->data, skb->len);
  }
  dev_consume_skb_any(skb);
  return NETDEV_TX_OK;
}

static int get_port_name(struct net_device* device, char* name, size_t size) {
  const unsigned int ice = READ_ONCE(knobs.ice);
  if (ice == ICE_NO && owner(device) == uplink) return strscpy(name, "p0", size) < 0 ? -EINVAL : 0;
  const char* kind = ice == ICE_UPLINK ? "p" : "pf0vf";
  return snprintf(name, size, "%s%u", kind, owner(device)->number - 1) < size ? 0 : -EINVAL;
}

static int get_switch_id(struct net_device* device, struct netdev_phys_item_id* id) {
  static const u8 kSwitchId[] = {0x02, 0x5e, 0x71, 0xff, 0xfe, 0x0c, 0x93, 0x40};
  if (READ_ONCE(knobs.ice) == ICE_LEGACY) return -EOPNOTSUPP;
  id->id_len = sizeof(kSwitchId);
  memcpy(id->id, kSwitchId, sizeof(kSwitchId));
  return 0;
}

static void get_driver(struct net_device* device, struct ethtool_drvinfo* info) {
  strscpy(info->driver, READ_ONCE(knobs.ice) ? "ice" : KBUILD_MODNAME, sizeof(info->driver));
}

// A bond wants its members' speed and duplex.
static int get_link_settings(struct net_device* device, struct ethtool_link_ksettings* settings) {
  settings->base.speed = SPEED_25000;
  settings->base.duplex = DUPLEX_FULL;
  settings->base.port = PORT_DA;
  return 0;
}

static const struct net_device_ops kHostOps = {
    .ndo_open = update_carrier,
    .ndo_stop = update_carrier,
    .ndo_start_xmit = transmit,
    .ndo_set_mac_address = eth_mac_addr,
    .ndo_get_phys_port_name = get_port_name,
    .ndo_get_port_parent_id = get_switch_id,
    .ndo_setup_tc = flower_setup_tc,
};

static const struct net_device_ops kFarOps = {
    .ndo_open = update_carrier,
    .ndo_stop = update_carrier,
    .ndo_start_xmit = transmit,
    .ndo_set_mac_address = eth_mac_addr,
};

static const struct ethtool_ops kEthtoolOps = {
    .get_drvinfo = get_driver,
    .get_link = ethtool_op_get_link,
    .get_link_ksettings = get_link_settings,
};

static struct net_device* make_device(struct port* port, const char* suffix,
                                      const struct net_device_ops* ops, struct net* net) {
  char name[IFNAMSIZ];
  snprintf(name, sizeof(name), "nic%u%s", port->number, suffix);
  struct net_device* device =
      alloc_netdev(sizeof(struct end), name, NET_NAME_PREDICTABLE, ether_setup);
  if (!device) return NULL;

  struct end* end = netdev_priv(device);
  end->port = port;
  device->netdev_ops = ops;
  device->ethtool_ops = &kEthtoolOps;
  device->max_mtu = LINK_MAX_MTU;
  device->priv_flags |= IFF_LIVE_ADDR_CHANGE | IFF_NO_QUEUE;
  device->priv_flags &= ~IFF_TX_SKB_SHARING;  // A shared skb cannot be linearised.
  dev_net_set(device, net);
  eth_hw_addr_random(device);
  netif_carrier_off(device);
  return device;
}

int port_init(struct port* port, unsigned int number, struct net* net) {
  port->number = number;
  if (number == knobs.ports) uplink = port;
  INIT_LIST_HEAD(&port->rules);
  port->host = make_device(port, "", &kHostOps, net);
  port->far = make_device(port, "far", &kFarOps, net);
  if (!port->host || !port->far) return -ENOMEM;
  port->host->features = port->host->hw_features = NETIF_F_HW_TC;
  return 0;
}

void port_free(struct port* port) {
  eswitch_remove_all(port);
  if (port->host) free_netdev(port->host);
  if (port->far) free_netdev(port->far);
}

struct port* port_uplink(void) { return uplink; }

struct port* port_of(const struct net_device* device) {
  return device && device->netdev_ops == &kHostOps ? owner(device) : NULL;
}
