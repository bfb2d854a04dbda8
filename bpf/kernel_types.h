// For tracepoints: the members that are needed of the kernel's types. libbpf finds where they
// really are.

#ifndef FLOWTIER_BPF_KERNEL_TYPES_H_
#define FLOWTIER_BPF_KERNEL_TYPES_H_

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common {
  unsigned int inum;
};
struct net {
  struct ns_common ns;
};
typedef struct {
  struct net* net;
} possible_net_t;
struct rtnl_link_ops {
  const char* kind;
};
struct net_device {
  char name[16];
  int ifindex;
  possible_net_t nd_net;
  const struct rtnl_link_ops* rtnl_link_ops;
};
struct sk_buff {
  struct net_device* dev;
  int skb_iif;
  __be16 protocol;
  __be16 vlan_proto;
  __u16 vlan_tci;
  __u8 vlan_present : 1;  // Until Linux 6.2.
  __u16 transport_header;
  __u16 network_header;
  __u16 mac_header;
  unsigned int tail;
  unsigned char* head;
  unsigned char* data;
};
#pragma clang attribute pop

#endif  // FLOWTIER_BPF_KERNEL_TYPES_H_
