#include "knobs.h"

#include <linux/module.h>
#include <linux/sysfs.h>

struct knobs knobs = {.ports = 4, .rules = 64, .unlocked = true};
struct gauges gauges;

static int gauge_get(char* text, const struct kernel_param* parameter) {
  return sysfs_emit(text, "%ld\n", atomic_long_read(parameter->arg));
}

// File permissions do not cover the arguments of modprobe.
static int gauge_set(const char* text, const struct kernel_param* parameter) { return -EPERM; }

static const struct kernel_param_ops gauge_ops = {.get = gauge_get, .set = gauge_set};

#define KNOB(name, type, mode, description)         \
  module_param_named(name, knobs.name, type, mode); \
  MODULE_PARM_DESC(name, description)

#define GAUGE(name, description)                         \
  module_param_cb(name, &gauge_ops, &gauges.name, 0444); \
  MODULE_PARM_DESC(name, description)

KNOB(ports, uint, 0444, "Number of ports");
KNOB(rules, uint, 0644, "Size of the table that the ports share");
KNOB(match_words, uint, 0644, "Most 16-bit words that a rule may match on, or 0 for any number");
KNOB(rewrites, uint, 0644, "Most 32-bit words that a rule may rewrite, or 0 for any number");
KNOB(insert_delay_ms, uint, 0644, "Time taken to insert a rule, or to find the table full");
KNOB(delete_delay_ms, uint, 0644, "Time taken to delete a rule, which works until then");
KNOB(counter_lag_ms, uint, 0644, "Time between updates of a rule's visible counters");
KNOB(stalled, bool, 0644, "Inserts wait until this is cleared, for at most a minute");
KNOB(unlocked, bool, 0644, "Run callbacks without the rtnl lock, on qdiscs added from now on");
KNOB(basic, bool, 0644, "Only drop and redirect, no TCP flags or counters, zero IPv4 is any");
KNOB(ice, uint, 0644, "Be ice, without fragment flags: 1 uplinks, 2 VFs, 3 no embedded switch");

GAUGE(rules_held, "Rules in the table");
GAUGE(insert_attempts, "Rules offered, whether taken or not");
GAUGE(inserts_waiting, "Inserts that are stalled");
GAUGE(frames_handled, "Frames that matched a rule");
