// Taking a frame out of VXLAN or Geneve.

#ifndef FLOWTIER_TESTS_NIC_DECAP_H_
#define FLOWTIER_TESTS_NIC_DECAP_H_

#include "frame.h"

// Parses the frame within a parsed `outer` one, into a zeroed `inner` and `key`. Returns false if
// there is none, or if the outer headers are not plain and sound.
bool decap_parse(const struct frame* outer, const struct frame_key* outer_key, struct frame* inner,
                 struct frame_key* key);

// Carries a congestion mark inwards (RFC 6040). As on mlx5, rules match the frame before this.
void decap_copy_ecn(struct frame* inner, const struct frame_key* key);

#endif  // FLOWTIER_TESTS_NIC_DECAP_H_
