#include "eswitch.h"

#include <linux/hashtable.h>
#include <linux/jiffies.h>
#include <linux/slab.h>
#include <linux/spinlock.h>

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

static struct rule* find_by_key(const struct port* port, const struct frame_key* key) {
  struct rule* rule;
  list_for_each_entry(rule, &port->rules, by_priority) {
    if (match_covers(&rule->match, key)) return rule;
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

bool eswitch_handle(const struct port* port, const u8* bytes, size_t length) {
  struct frame frame = {.start = buffer + ACTIONS_HEADROOM};
  struct frame_key key = {};
  frame.end = frame.start + length;

  spin_lock_bh(&lock);
  memcpy(frame.start, bytes, length);
  struct rule* rule = frame_parse(&frame, &key) ? find_by_key(port, &key) : NULL;
  if (rule) {
    count_frame(rule, length);
    actions_run(rule->actions, rule->action_count, &frame);
  }
  spin_unlock_bh(&lock);
  return rule;
}
