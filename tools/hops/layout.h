// What the tracing programs share with C++. Valid as both C and C++.

#ifndef FLOWTIER_TOOLS_HOPS_LAYOUT_H_
#define FLOWTIER_TOOLS_HOPS_LAYOUT_H_

#include "bpf/layout.h"

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

enum ft_hop_kind {
  FT_HOP_QUEUE,    // It is handed to a device, or its qdisc.
  FT_HOP_SEND,     // The driver gets it.
  FT_HOP_RECEIVE,  // The stack takes it in, before tc.
  FT_HOP_XDP,      // An XDP program redirects it.
  FT_HOP_DONE,     // The stack is done with it, on a device to which it went unseen.
  FT_HOP_READ,     // A program reads it. That is in place of the device.
  FT_HOP_DROP,
  FT_HOP_XDP_DROP,
};

struct ft_hop_device {
  __u32 netns;    // Its inode.
  __u32 ifindex;  // Zero if there is no device.
  char name[16];
};

struct ft_hop_event {
  __u64 journey;
  __u64 nanoseconds;
  __u32 kind;
  // For a drop, the kernel's reason. For XDP, the type of map or else the errno, which is zero if
  // the program has aborted.
  __u32 detail;
  struct ft_hop_device device;
  struct ft_hop_device peer;  // Of a veth that sends.
  struct ft_key outer;
  struct ft_key inner;  // The same, unless it is in VXLAN.
  __u32 in_vxlan;
  char function[44];  // That drops it.
};

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_TOOLS_HOPS_LAYOUT_H_
