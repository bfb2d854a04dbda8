// Sending a frame in VXLAN or Geneve, by the uplink.

#ifndef FLOWTIER_TESTS_NIC_ENCAP_H_
#define FLOWTIER_TESTS_NIC_ENCAP_H_

#include <net/ip_tunnels.h>
#include <net/neighbour.h>

#include "frame.h"

struct encap {
  struct tunnel_key outer;  // But for the source port, which follows from each frame.
  bool checksum;
  struct neigh_table* neighbours;
  struct in6_addr next_hop;  // As that table's key, so IPv4 takes the first four bytes.
  u8 next_hop_mac[ETH_ALEN];
};

// Fills a zeroed `encap` for an output to a tunnel device, or refuses. As on mlx5, the route is
// looked up now and never again.
int encap_from_flower(struct encap* encap, const struct ip_tunnel_info* info,
                      struct net_device* device, struct netlink_ext_ack* extack);

// Takes the next hop's MAC address from the host's neighbour table. False while it has none.
bool encap_update_neighbour(struct encap* encap);

// `hash` chooses the source port. For one caller at a time.
void encap_send(const struct encap* encap, const struct frame* frame, u32 hash);

#endif  // FLOWTIER_TESTS_NIC_ENCAP_H_
