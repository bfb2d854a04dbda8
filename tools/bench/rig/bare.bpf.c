// The programs of the bare subjects, which do the least that there is to do with a frame.

#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#include "tools/bench/rig/bpf_map.h"

MAP(device, BPF_MAP_TYPE_DEVMAP, __u32, 1, 0);
MAP(socket, BPF_MAP_TYPE_XSKMAP, __u32, 1, 0);

SEC("xdp")
int to_device(struct xdp_md* xdp) { return bpf_redirect_map(&device, 0, 0); }

SEC("xdp")
int to_socket(struct xdp_md* xdp) { return bpf_redirect_map(&socket, 0, 0); }

SEC("xdp")
int to_nowhere(struct xdp_md* xdp) { return XDP_DROP; }
