// A rule's actions: which lists the NIC takes, and what they do.

#ifndef FLOWTIER_TESTS_NIC_ACTIONS_H_
#define FLOWTIER_TESTS_NIC_ACTIONS_H_

#include <net/flow_offload.h>
#include <linux/if_vlan.h>
#include <linux/pkt_cls.h>

#include "edit.h"
#include "encap.h"
#include "port.h"

// Enough for the longest list that tc allows to do nothing but push tags.
enum { ACTIONS_HEADROOM = TCA_ACT_MAX_PRIO * VLAN_HLEN };

struct action {
  // Running out of actions drops the frame, so a mirror and a redirect are the same output.
  enum {
    ACTION_NONE,
    ACTION_OUTPUT,
    ACTION_ENCAP,
    ACTION_REWRITE,
    ACTION_PUSH_TAG,
    ACTION_POP_TAG
  } kind;
  union {
    struct port* port;
    struct encap encap;  // An output too, which leaves the frame itself as it is.
    struct rewrite rewrite;
    struct tag tag;
  };
};

// Fills one zeroed action for each entry of `list`, or refuses. `decapsulates` says that the
// rule is a tunnel device's, and `basic` selects the basic profile.
int actions_from_flower(struct action* actions, const struct flow_action* list, bool decapsulates,
                        bool basic, struct netlink_ext_ack* extack);

// Call it before each run. False if a tunnel's next hop is unknown, so that the host must send.
bool actions_prepare(struct action* actions, size_t count);

// The frame needs ACTIONS_HEADROOM bytes of room before it.
void actions_run(const struct action* actions, size_t count, struct frame* frame,
                 const struct frame_key* key);

#endif  // FLOWTIER_TESTS_NIC_ACTIONS_H_
