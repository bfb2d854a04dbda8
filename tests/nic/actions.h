// A rule's actions: which lists the NIC takes, and what they do.

#ifndef FLOWTIER_TESTS_NIC_ACTIONS_H_
#define FLOWTIER_TESTS_NIC_ACTIONS_H_

#include <net/flow_offload.h>
#include <linux/if_vlan.h>
#include <linux/pkt_cls.h>

#include "edit.h"
#include "port.h"

// Enough for the longest list that tc allows to do nothing but push tags.
enum { ACTIONS_HEADROOM = TCA_ACT_MAX_PRIO * VLAN_HLEN };

struct action {
  // Running out of actions drops the frame, so a mirror and a redirect are the same output.
  enum { ACTION_NONE, ACTION_OUTPUT, ACTION_REWRITE, ACTION_PUSH_TAG, ACTION_POP_TAG } kind;
  union {
    struct port* port;
    struct rewrite rewrite;
    struct tag tag;
  };
};

// Fills one zeroed action for each entry of `list`, or refuses. `basic` selects the basic profile.
int actions_from_flower(struct action* actions, const struct flow_action* list, bool basic,
                        struct netlink_ext_ack* extack);

// The frame needs ACTIONS_HEADROOM bytes of room before it.
void actions_run(const struct action* actions, size_t count, struct frame* frame);

#endif  // FLOWTIER_TESTS_NIC_ACTIONS_H_
