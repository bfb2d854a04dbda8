// The module's parameters: how the NIC behaves, and what it has done.

#ifndef FLOWTIER_TESTS_NIC_KNOBS_H_
#define FLOWTIER_TESTS_NIC_KNOBS_H_

#include <linux/atomic.h>
#include <linux/types.h>

// What the `ice` knob makes the ports claim to be.
enum { ICE_NO, ICE_UPLINK, ICE_VF, ICE_LEGACY };

// All but `ports` may change at any time, so read them with READ_ONCE.
struct knobs {
  unsigned int ports;
  unsigned int rules;
  unsigned int match_words;
  unsigned int rewrites;
  unsigned int insert_delay_ms;
  unsigned int delete_delay_ms;
  unsigned int counter_lag_ms;
  unsigned int ice;
  bool stalled;
  bool unlocked;
  bool basic;
};

struct gauges {
  atomic_long_t rules_held;
  atomic_long_t insert_attempts;
  atomic_long_t inserts_waiting;
  atomic_long_t frames_handled;
};

extern struct knobs knobs;
extern struct gauges gauges;

#endif  // FLOWTIER_TESTS_NIC_KNOBS_H_
