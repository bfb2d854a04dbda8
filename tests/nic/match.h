// A rule's match: flower's keys, as a value and a mask over what the parser extracts.

#ifndef FLOWTIER_TESTS_NIC_MATCH_H_
#define FLOWTIER_TESTS_NIC_MATCH_H_

#include <net/flow_offload.h>

#include "frame.h"

struct match {
  struct frame_key value;
  struct frame_key mask;
};

// Fills a zeroed `match`, or refuses. `tunnel` is null unless the rule is a tunnel device's.
// `basic` selects the basic profile.
int match_from_flower(struct match* match, const struct flow_rule* rule,
                      const struct net_device* tunnel, bool basic, struct netlink_ext_ack* extack);

bool match_covers(const struct match* match, const struct frame_key* key);

#endif  // FLOWTIER_TESTS_NIC_MATCH_H_
