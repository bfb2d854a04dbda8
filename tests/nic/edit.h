// Changes to a parsed frame.

#ifndef FLOWTIER_TESTS_NIC_EDIT_H_
#define FLOWTIER_TESTS_NIC_EDIT_H_

#include <net/flow_offload.h>

#include "frame.h"

// One pedit key: the word at `offset` in `header` becomes (word & keep) ^ value.
struct rewrite {
  enum flow_action_mangle_base header;
  u32 offset;
  __be32 keep;
  __be32 value;
};

struct tag {
  __be16 tpid;
  __be16 tci;
};

// False for bits that the parser or a checksum depends on, such as lengths and protocols.
bool edit_can_rewrite(const struct rewrite* rewrite);

// Adjusts checksums by the difference, so that a wrong one stays wrong. Does nothing to a frame
// that lacks the header.
void edit_rewrite(struct frame* frame, const struct rewrite* rewrite);

// Needs VLAN_HLEN bytes of room before the frame.
void edit_push_tag(struct frame* frame, struct tag tag);

// Does nothing to an untagged frame.
void edit_pop_tag(struct frame* frame);

#endif  // FLOWTIER_TESTS_NIC_EDIT_H_
