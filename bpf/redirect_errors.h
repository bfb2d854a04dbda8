// Counts the XDP redirects that fail after the verdict, which only tracepoints reveal.

#ifndef FLOWTIER_BPF_REDIRECT_ERRORS_H_
#define FLOWTIER_BPF_REDIRECT_ERRORS_H_

#include <linux/bpf.h>
#include <linux/errno.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "bpf/kernel_types.h"
#include "bpf/ports.h"

static __always_inline bool ft_is_port(const struct net_device* device) {
  return ft_is_here(device) && ft_port_id(device->ifindex);
}

// The kernel refused the frame.
SEC("tp_btf/xdp_redirect_err")
int BPF_PROG(ft_refused, const struct net_device* from, const void* program, const void* target,
             int error, enum bpf_map_type map_type) {
  if (map_type != BPF_MAP_TYPE_DEVMAP || !ft_is_port(from)) return 0;
  if (error == -ENETDOWN) {
    ft_count(FT_DROP_PORT_DOWN, 1);
  } else {
    ft_count(error == -EMSGSIZE ? FT_DROP_TOO_BIG : FT_DROP_SEND_FAILED, 1);
  }
  return 0;
}

// The driver was given a batch, and may not have taken it all. This runs for every batch of the
// machine, so it is attached only while some port needs it.
SEC("tp_btf/xdp_devmap_xmit")
int BPF_PROG(ft_not_sent, const struct net_device* from, const struct net_device* to, int sent,
             int dropped) {
  if (dropped <= 0 || !ft_is_port(from)) return 0;
  const struct ft_port* port = ft_port_at(ft_port_id(to->ifindex));
  if (!(port->flags & FT_PORT_COUNTS_DROPS)) ft_count(FT_DROP_SEND_FAILED, dropped);
  return 0;
}

#endif  // FLOWTIER_BPF_REDIRECT_ERRORS_H_
