// The embedded switch: one table of rules for all ports. Any thread or softirq may call it.
//
// A single lock covers the table and each frame's whole way through it. That is slow but exact: a
// rule that has been removed is no longer acting on any frame.

#ifndef FLOWTIER_TESTS_NIC_ESWITCH_H_
#define FLOWTIER_TESTS_NIC_ESWITCH_H_

#include <linux/list.h>

#include "actions.h"
#include "match.h"
#include "port.h"

struct counters {
  u64 packets;
  u64 bytes;
  unsigned long last_used;  // In jiffies.
};

struct rule {
  struct port* port;
  unsigned long cookie;  // Unique only within a port, since ports can share a tc block.
  u32 priority;          // The lowest wins.
  struct match match;

  // The switch's own.
  struct list_head by_priority;
  struct hlist_node by_cookie;
  struct counters hidden;   // Since `updated`.
  struct counters visible;  // Before `updated`, and not yet taken.
  unsigned long updated;

  size_t action_count;
  struct action actions[];
};

// Takes over a rule from kzalloc, unless it returns -ENOSPC or -EEXIST.
int eswitch_insert(struct rule* rule);

bool eswitch_holds(const struct port* port, unsigned long cookie);
void eswitch_remove(const struct port* port, unsigned long cookie);
void eswitch_remove_all(const struct port* port);

// Gives what has become visible since the last call, or returns -ENOENT.
int eswitch_take_counters(const struct port* port, unsigned long cookie, struct counters* counters);

// Runs a frame that the port has received. Returns false if it is for the host.
bool eswitch_handle(const struct port* port, const u8* bytes, size_t length);

#endif  // FLOWTIER_TESTS_NIC_ESWITCH_H_
