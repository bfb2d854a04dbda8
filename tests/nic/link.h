// The cable. It carries bytes only: each arrival is a new skb, without the sender's mark, socket or
// checksum state. A frame has at least an Ethernet header. Call with bottom halves off.

#ifndef FLOWTIER_TESTS_NIC_LINK_H_
#define FLOWTIER_TESTS_NIC_LINK_H_

#include <linux/if_vlan.h>
#include <linux/netdevice.h>

enum { LINK_MAX_MTU = 9600, LINK_MAX_FRAME = LINK_MAX_MTU + VLAN_ETH_HLEN };

// Whether the device, as to its carrier and MTU, can send or receive the frame. Both count it.
bool link_transmit(struct net_device* device, const u8* frame, size_t length);
bool link_receive(struct net_device* device, const u8* frame, size_t length);

// Hands a received frame to the device's network stack.
void link_deliver(struct net_device* device, const u8* frame, size_t length);

// All three steps.
void link_send(struct net_device* from, struct net_device* to, const u8* frame, size_t length);

#endif  // FLOWTIER_TESTS_NIC_LINK_H_
