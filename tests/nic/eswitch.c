#include "eswitch.h"

#include <linux/etherdevice.h>
#include <linux/hashtable.h>
#include <linux/jiffies.h>
#include <linux/slab.h>
#include <linux/spinlock.h>

#include "decap.h"
#include "knobs.h"
#include "link.h"

static DEFINE_SPINLOCK(lock);
static DEFINE_HASHTABLE(rules, 10);
static u8 buffer[ACTIONS_HEADROOM + LINK_MAX_FRAME];  // The frame being handled.

static struct rule* find_by_cookie(const struct port* port, unsigned long cookie) {
  struct rule* rule;
  hash_for_each_possible(rules, rule, by_cookie, cookie) {
    if (rule->port == port && rule->cookie == cookie) return rule;
  }
  return NULL;
}

static bool decapsulates(const struct rule* rule) { return rule->match.value.tunnel.type; }

// `inner` is null unless the frame has another within it.
static struct rule* find_by_key(const struct port* port, const struct frame_key* outer,
                                const struct frame_key* inner) {
  struct rule* rule;
  list_for_each_entry(rule, &port->rules, by_priority) {
    const struct frame_key* key = decapsulates(rule) ? inner : outer;
    if (key && match_covers(&rule->match, key)) return rule;
  }
  return NULL;
}

// After the rules of the same priority, so that the oldest wins a tie.
static void link_rule(struct rule* rule) {
  struct rule* previous;
  list_for_each_entry_reverse(previous, &rule->port->rules, by_priority) {
    if (previous->priority <= rule->priority) break;
  }
  list_add(&rule->by_priority, &previous->by_priority);
  hash_add(rules, &rule->by_cookie, rule->cookie);
  rule->updated = jiffies;
  atomic_long_inc(&gauges.rules_held);
}

static void free_rule(struct rule* rule) {
  list_del(&rule->by_priority);
  hash_del(&rule->by_cookie);
  atomic_long_dec(&gauges.rules_held);
  kfree(rule);
}

// Real drivers poll their counters on a timer. Catching up before each use looks the same.
static void update_counters(struct rule* rule) {
  if (jiffies - rule->updated < msecs_to_jiffies(READ_ONCE(knobs.counter_lag_ms))) return;
  rule->visible.packets += rule->hidden.packets;
  rule->visible.bytes += rule->hidden.bytes;
  rule->visible.last_used = rule->hidden.last_used;
  rule->hidden.packets = rule->hidden.bytes = 0;
  rule->updated = jiffies;
}

static void count_frame(struct rule* rule, size_t length) {
  update_counters(rule);
  rule->hidden.packets++;
  rule->hidden.bytes += length;
  rule->hidden.last_used = jiffies;
  atomic_long_inc(&gauges.frames_handled);
}

int eswitch_insert(struct rule* rule) {
  int error = 0;
  spin_lock_bh(&lock);
  if (find_by_cookie(rule->port, rule->cookie)) {
    error = -EEXIST;
  } else if (atomic_long_read(&gauges.rules_held) >= READ_ONCE(knobs.rules)) {
    error = -ENOSPC;
  } else {
    link_rule(rule);
  }
  spin_unlock_bh(&lock);
  return error;
}

bool eswitch_holds(const struct port* port, unsigned long cookie) {
  spin_lock_bh(&lock);
  const bool held = find_by_cookie(port, cookie);
  spin_unlock_bh(&lock);
  return held;
}

void eswitch_remove(const struct port* port, unsigned long cookie) {
  spin_lock_bh(&lock);
  struct rule* rule = find_by_cookie(port, cookie);
  if (rule) free_rule(rule);
  spin_unlock_bh(&lock);
}

void eswitch_remove_all(const struct port* port) {
  struct rule *rule, *next;
  spin_lock_bh(&lock);
  list_for_each_entry_safe(rule, next, &port->rules, by_priority) free_rule(rule);
  spin_unlock_bh(&lock);
}

int eswitch_take_counters(const struct port* port, unsigned long cookie,
                          struct counters* counters) {
  spin_lock_bh(&lock);
  struct rule* rule = find_by_cookie(port, cookie);
  if (rule) {
    update_counters(rule);
    *counters = rule->visible;
    rule->visible.packets = rule->visible.bytes = 0;
  }
  spin_unlock_bh(&lock);
  return rule ? 0 : -ENOENT;
}

static bool run_rule(struct rule* rule, struct frame* frame, const struct frame_key* key) {
  if (!actions_prepare(rule->actions, rule->action_count)) return false;
  count_frame(rule, frame->end - frame->start);
  if (decapsulates(rule)) decap_copy_ecn(frame, key);
  actions_run(rule->actions, rule->action_count, frame, key);
  return true;
}

static bool handle(const struct port* port, struct frame* frame) {
  struct frame inner = {};
  struct frame_key key = {}, inner_key = {};
  if (!frame_parse(frame, &key)) return false;
  const bool tunnelled = port == port_uplink() &&
                         ether_addr_equal_unaligned(key.eth_dst, port->host->dev_addr) &&
                         decap_parse(frame, &key, &inner, &inner_key);
  struct rule* rule = find_by_key(port, &key, tunnelled ? &inner_key : NULL);
  if (!rule) return false;
  return decapsulates(rule) ? run_rule(rule, &inner, &inner_key) : run_rule(rule, frame, &key);
}

bool eswitch_handle(const struct port* port, const u8* bytes, size_t length) {
  struct frame frame = {.start = buffer + ACTIONS_HEADROOM};
  frame.end = frame.start + length;

  spin_lock_bh(&lock);
  memcpy(frame.start, bytes, length);
  const bool handled = handle(port, &frame);
  spin_unlock_bh(&lock);
  return handled;
}
