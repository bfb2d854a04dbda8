#include "link.h"

#include <linux/etherdevice.h>

// One tag is free, as on most NICs.
static bool can_carry(const struct net_device* device, const u8* frame, size_t length) {
  const struct ethhdr* ethernet = (const void*)frame;
  const size_t header = eth_type_vlan(ethernet->h_proto) ? VLAN_ETH_HLEN : ETH_HLEN;
  return netif_carrier_ok(device) && length <= READ_ONCE(device->mtu) + header;
}

bool link_transmit(struct net_device* device, const u8* frame, size_t length) {
  if (!can_carry(device, frame, length)) {
    DEV_STATS_INC(device, tx_dropped);
    return false;
  }
  DEV_STATS_INC(device, tx_packets);
  DEV_STATS_ADD(device, tx_bytes, length);
  return true;
}

bool link_receive(struct net_device* device, const u8* frame, size_t length) {
  if (!can_carry(device, frame, length)) {
    DEV_STATS_INC(device, rx_dropped);
    return false;
  }
  DEV_STATS_INC(device, rx_packets);
  DEV_STATS_ADD(device, rx_bytes, length);
  return true;
}

void link_deliver(struct net_device* device, const u8* frame, size_t length) {
  struct sk_buff* skb = netdev_alloc_skb_ip_align(device, length);
  if (!skb) {
    DEV_STATS_INC(device, rx_dropped);
    return;
  }
  skb_put_data(skb, frame, length);
  skb->protocol = eth_type_trans(skb, device);
  netif_rx(skb);
}

void link_send(struct net_device* from, struct net_device* to, const u8* frame, size_t length) {
  if (link_transmit(from, frame, length) && link_receive(to, frame, length)) {
    link_deliver(to, frame, length);
  }
}
