#include "flower.h"

#include <net/pkt_cls.h>
#include <linux/delay.h>
#include <linux/slab.h>

#include "eswitch.h"
#include "knobs.h"
#include "refuse.h"
#include "tunnel_device.h"

static LIST_HEAD(bound_blocks);
static LIST_HEAD(tunnel_blocks);

static void wait_for_firmware(unsigned int milliseconds) {
  if (milliseconds) fsleep(milliseconds * USEC_PER_MSEC);
}

static void wait_while_stalled(void) {
  const unsigned long deadline = jiffies + 60 * HZ;
  if (!READ_ONCE(knobs.stalled)) return;
  atomic_long_inc(&gauges.inserts_waiting);
  while (READ_ONCE(knobs.stalled) && time_before(jiffies, deadline)) wait_for_firmware(10);
  atomic_long_dec(&gauges.inserts_waiting);
}

static int translate(struct rule* rule, const struct net_device* tunnel,
                     const struct flow_rule* flower, struct netlink_ext_ack* extack) {
  const bool basic = READ_ONCE(knobs.basic);
  const int error = match_from_flower(&rule->match, flower, tunnel, basic, extack);
  return error ?: actions_from_flower(rule->actions, &flower->action, tunnel, basic, extack);
}

static int install(struct rule* rule, struct netlink_ext_ack* extack) {
  wait_while_stalled();
  wait_for_firmware(READ_ONCE(knobs.insert_delay_ms));
  const int error = eswitch_insert(rule);
  if (error == -ENOSPC) NL_SET_ERR_MSG_MOD(extack, "The flow table is full");
  return error;
}

static int add_rule(struct port* port, const struct net_device* tunnel,
                    const struct flow_cls_offload* request) {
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

  const int error = translate(rule, tunnel, request->rule, extack) ?: install(rule, extack);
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

// `tunnel` is the device that the filter is on, or null if that is the port's own.
static int on_classifier(enum tc_setup_type type, void* data, struct port* port,
                         const struct net_device* tunnel) {
  struct flow_cls_offload* request = data;
  if (type != TC_SETUP_CLSFLOWER) return -EOPNOTSUPP;
  switch (request->command) {
    case FLOW_CLS_REPLACE:
      return add_rule(port, tunnel, request);
    case FLOW_CLS_DESTROY:
      return delete_rule(port, request);
    case FLOW_CLS_STATS:
      return report_counters(port, request);
    default:
      return -EOPNOTSUPP;
  }
}

static int on_port_classifier(enum tc_setup_type type, void* data, void* port) {
  return on_classifier(type, data, port, NULL);
}

static int on_tunnel_classifier(enum tc_setup_type type, void* data, void* tunnel) {
  return on_classifier(type, data, port_uplink(), tunnel);
}

int flower_setup_tc(struct net_device* device, enum tc_setup_type type, void* request) {
  struct port* port = port_of(device);
  struct flow_block_offload* block = request;
  if (type != TC_SETUP_BLOCK) return -EOPNOTSUPP;

  const int error = flow_block_cb_setup_simple(block, &bound_blocks, on_port_classifier, port, port,
                                               /*ingress_only=*/true);
  if (error) return error;
  // The kernel counts a block's locked users, so it must hear the same on unbinding as on binding.
  if (block->command == FLOW_BLOCK_BIND) port->unlocked = READ_ONCE(knobs.unlocked);
  block->unlocked_driver_cb = port->unlocked;
  return 0;
}

// A block holds nothing, but the kernel finds a driver's blocks by this function.
static void release_tunnel_block(void* tunnel) {}

// The kernel calls this for each block of any device that has no ndo_setup_tc, in any namespace.
static int on_indirect_block(struct net_device* device, struct Qdisc* qdisc, void* driver,
                             enum tc_setup_type type, void* request, void* data,
                             void (*clean_up)(struct flow_block_cb*)) {
  struct flow_block_offload* block = request;
  if (type != TC_SETUP_BLOCK || tunnel_device_type(device) == TUNNEL_TYPE_NONE ||
      block->binder_type != FLOW_BLOCK_BINDER_TYPE_CLSACT_INGRESS) {
    return -EOPNOTSUPP;
  }
  block->unlocked_driver_cb = true;
  block->driver_block_list = &tunnel_blocks;

  struct flow_block_cb* callback;
  if (block->command == FLOW_BLOCK_BIND) {
    callback = flow_indr_block_cb_alloc(on_tunnel_classifier, device, device, release_tunnel_block,
                                        block, device, qdisc, data, driver, clean_up);
    if (IS_ERR(callback)) return PTR_ERR(callback);
    flow_block_cb_add(callback, block);
    list_add_tail(&callback->driver_list, &tunnel_blocks);
    return 0;
  }
  callback = flow_block_cb_lookup(block->block, on_tunnel_classifier, device);
  if (!callback) return -ENOENT;
  flow_indr_block_cb_remove(callback, block);
  list_del(&callback->driver_list);
  return 0;
}

int flower_watch_tunnels(void) { return flow_indr_dev_register(on_indirect_block, NULL); }

void flower_unwatch_tunnels(void) {
  flow_indr_dev_unregister(on_indirect_block, NULL, release_tunnel_block);
}
