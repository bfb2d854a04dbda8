// For tracepoints: the members that are needed of the kernel's types. libbpf finds where they
// really are.

#ifndef FLOWTIER_BPF_KERNEL_TYPES_H_
#define FLOWTIER_BPF_KERNEL_TYPES_H_

#include "bpf/maps.h"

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
struct net_device {
  int ifindex;
  possible_net_t nd_net;
};
struct sk_buff {
  struct net_device* dev;
  __u16 transport_header;
  __u16 network_header;
  unsigned char* head;
  unsigned char* data;
};
#pragma clang attribute pop

// Tracepoints fire for every namespace of the machine.
static __always_inline bool ft_is_here(const struct net_device* device) {
  return device->nd_net.net->ns.inum == config.netns;
}

#endif  // FLOWTIER_BPF_KERNEL_TYPES_H_
