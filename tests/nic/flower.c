#include "flower.h"

#include <net/pkt_cls.h>
#include <linux/delay.h>
#include <linux/slab.h>

#include "eswitch.h"
#include "knobs.h"
#include "refuse.h"

static LIST_HEAD(bound_blocks);

static void wait_for_firmware(unsigned int milliseconds) {
  if (milliseconds) fsleep(milliseconds * USEC_PER_MSEC);
}

static int translate(struct rule* rule, const struct flow_rule* flower,
                     struct netlink_ext_ack* extack) {
  const bool basic = READ_ONCE(knobs.basic);
  const int error = match_from_flower(&rule->match, flower, basic, extack);
  return error ?: actions_from_flower(rule->actions, &flower->action, basic, extack);
}

static int install(struct rule* rule, struct netlink_ext_ack* extack) {
  wait_for_firmware(READ_ONCE(knobs.insert_delay_ms));
  const int error = eswitch_insert(rule);
  if (error == -ENOSPC) NL_SET_ERR_MSG_MOD(extack, "The flow table is full");
  return error;
}

static int add_rule(struct port* port, const struct flow_cls_offload* request) {
  struct netlink_ext_ack* extack = request->common.extack;
  const size_t action_count = request->rule->action.num_entries;

  atomic_long_inc(&gauges.insert_attempts);
  if (!tc_can_offload(port->host)) return REFUSE(extack, "hw-tc-offload is off");
  if (request->common.chain_index) return REFUSE(extack, "Only chain 0 is supported");

  struct rule* rule = kzalloc(struct_size(rule, actions, action_count), GFP_KERNEL);
  if (!rule) return -ENOMEM;
  rule->port = port;
  rule->cookie = request->cookie;
  rule->priority = request->common.prio;
  rule->action_count = action_count;

  const int error = translate(rule, request->rule, extack) ?: install(rule, extack);
  if (error) kfree(rule);
  return error;
}

static int delete_rule(struct port* port, const struct flow_cls_offload* request) {
  // Flower also deletes every rule that was refused, which must not take time.
  if (!eswitch_holds(port, request->cookie)) return -ENOENT;
  wait_for_firmware(READ_ONCE(knobs.delete_delay_ms));
  eswitch_remove(port, request->cookie);
  return 0;
}

static int report_counters(struct port* port, struct flow_cls_offload* request) {
  struct counters counters;
  if (READ_ONCE(knobs.basic)) return -EOPNOTSUPP;
  const int error = eswitch_take_counters(port, request->cookie, &counters);
  if (error) return error;
  flow_stats_update(&request->stats, counters.bytes, counters.packets, 0, counters.last_used,
                    FLOW_ACTION_HW_STATS_DELAYED);
  return 0;
}

static int on_classifier(enum tc_setup_type type, void* data, void* port) {
  struct flow_cls_offload* request = data;
  if (type != TC_SETUP_CLSFLOWER) return -EOPNOTSUPP;
  switch (request->command) {
    case FLOW_CLS_REPLACE:
      return add_rule(port, request);
    case FLOW_CLS_DESTROY:
      return delete_rule(port, request);
    case FLOW_CLS_STATS:
      return report_counters(port, request);
    default:
      return -EOPNOTSUPP;
  }
}

int flower_setup_tc(struct net_device* device, enum tc_setup_type type, void* request) {
  struct port* port = port_of(device);
  struct flow_block_offload* block = request;
  if (type != TC_SETUP_BLOCK) return -EOPNOTSUPP;

  const int error = flow_block_cb_setup_simple(block, &bound_blocks, on_classifier, port, port,
                                               /*ingress_only=*/true);
  if (error) return error;
  // The kernel counts a block's locked users, so it must hear the same on unbinding as on binding.
  if (block->command == FLOW_BLOCK_BIND) port->unlocked = READ_ONCE(knobs.unlocked);
  block->unlocked_driver_cb = port->unlocked;
  return 0;
}
