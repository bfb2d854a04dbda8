#include "actions.h"

#include <linux/jhash.h>
#include <linux/tc_act/tc_csum.h>

#include "knobs.h"
#include "link.h"
#include "refuse.h"
#include "tunnel_device.h"

static const u32 kSupportedChecksums = TCA_CSUM_UPDATE_FLAG_IPV4HDR | TCA_CSUM_UPDATE_FLAG_TCP |
                                       TCA_CSUM_UPDATE_FLAG_UDP | TCA_CSUM_UPDATE_FLAG_ICMP;

static bool is_final(const struct flow_action_entry* entry) {
  return entry->id == FLOW_ACTION_DROP || entry->id == FLOW_ACTION_REDIRECT;
}

// What the entries so far mean for the next.
struct context {
  bool decapsulates;
  unsigned int rewrites;
  const struct ip_tunnel_info* tunnel;  // For the next output.
};

static int read_output(struct action* action, const struct flow_action_entry* entry,
                       struct context* context, struct netlink_ext_ack* extack) {
  const struct ip_tunnel_info* tunnel = context->tunnel;
  context->tunnel = NULL;
  if (!tunnel != (tunnel_device_type(entry->dev) == TUNNEL_TYPE_NONE)) {
    return REFUSE(extack, "A tunnel_key set goes with an output to a VXLAN or Geneve device");
  }
  if (tunnel) {
    action->kind = ACTION_ENCAP;
    return encap_from_flower(&action->encap, tunnel, entry->dev, extack);
  }
  action->kind = ACTION_OUTPUT;
  action->port = port_of(entry->dev);
  return action->port ? 0 : REFUSE(extack, "The output device is not a port of this switch");
}

static int read_rewrite(struct action* action, const struct flow_action_entry* entry,
                        struct context* context, struct netlink_ext_ack* extack) {
  // As on mlx5, the error is the same as for a full table.
  const unsigned int limit = READ_ONCE(knobs.rewrites);
  if (++context->rewrites > limit && limit) return REFUSE_AS(-ENOSPC, extack, "Too many rewrites");
  action->kind = ACTION_REWRITE;
  action->rewrite = (struct rewrite){.header = entry->mangle.htype,
                                     .offset = entry->mangle.offset,
                                     .keep = (__force __be32)entry->mangle.mask,
                                     .value = (__force __be32)entry->mangle.val};
  return edit_can_rewrite(&action->rewrite) ? 0 : REFUSE(extack, "This field cannot be rewritten");
}

// Rewrites fix checksums as they go, which leaves nothing for this action to do.
static int check_checksum(const struct flow_action_entry* entry, bool rewritten,
                          struct netlink_ext_ack* extack) {
  if (!rewritten) return REFUSE(extack, "A csum action must follow a pedit");
  if (entry->csum_flags & ~kSupportedChecksums) {
    return REFUSE(extack, "Only IPv4, TCP, UDP and ICMP checksums can be updated");
  }
  return 0;
}

static int read_action(struct action* action, const struct flow_action_entry* entry,
                       struct context* context, struct netlink_ext_ack* extack) {
  switch (entry->id) {
    case FLOW_ACTION_DROP:
      return 0;
    case FLOW_ACTION_REDIRECT:
    case FLOW_ACTION_MIRRED:
      return read_output(action, entry, context, extack);
    case FLOW_ACTION_TUNNEL_ENCAP:
      context->tunnel = entry->tunnel;
      return 0;
    case FLOW_ACTION_TUNNEL_DECAP:  // As on mlx5, a tunnel device's rules do it unasked.
      return context->decapsulates ? 0 : REFUSE(extack, "Only a tunnel device's rules decapsulate");
    case FLOW_ACTION_MANGLE:
      return read_rewrite(action, entry, context, extack);
    case FLOW_ACTION_CSUM:
      return check_checksum(entry, context->rewrites, extack);
    case FLOW_ACTION_VLAN_PUSH:
      action->kind = ACTION_PUSH_TAG;
      action->tag.tpid = entry->vlan.proto;
      action->tag.tci = htons(entry->vlan.prio << VLAN_PRIO_SHIFT | entry->vlan.vid);
      return 0;
    case FLOW_ACTION_VLAN_POP:
      action->kind = ACTION_POP_TAG;
      return 0;
    default:
      return REFUSE(extack, "The rule has an unsupported action");
  }
}

int actions_from_flower(struct action* actions, const struct flow_action* list, bool decapsulates,
                        bool basic, struct netlink_ext_ack* extack) {
  struct context context = {.decapsulates = decapsulates};
  bool ended = false;
  for (unsigned int i = 0; i < list->num_entries; i++) {
    const struct flow_action_entry* entry = &list->entries[i];
    if (ended) return REFUSE(extack, "No action can follow a drop or a redirect");
    ended = is_final(entry);
    if (basic && !ended) return REFUSE(extack, "Only drop and redirect are supported");

    const int error = read_action(&actions[i], entry, &context, extack);
    if (error) return error;
  }
  return ended ? 0 : REFUSE(extack, "The last action must be a drop or a redirect");
}

bool actions_prepare(struct action* actions, size_t count) {
  for (struct action* action = actions; action < actions + count; action++) {
    if (action->kind == ACTION_ENCAP && !encap_update_neighbour(&action->encap)) return false;
  }
  return true;
}

// The same for all of a connection's frames.
static u32 hash_of(const struct frame_key* key) {
  return jhash_3words((__force u32)(key->ipv4_src ^ key->ipv6_src.s6_addr32[3]),
                      (__force u32)(key->ipv4_dst ^ key->ipv6_dst.s6_addr32[3]),
                      (u32)ntohs(key->src_port) << 16 | ntohs(key->dst_port), key->ip_proto);
}

void actions_run(const struct action* actions, size_t count, struct frame* frame,
                 const struct frame_key* key) {
  for (const struct action* action = actions; action < actions + count; action++) {
    switch (action->kind) {
      case ACTION_NONE:
        break;
      case ACTION_OUTPUT:
        link_send(action->port->host, action->port->far, frame->start, frame->end - frame->start);
        break;
      case ACTION_ENCAP:
        encap_send(&action->encap, frame, hash_of(key));
        break;
      case ACTION_REWRITE:
        edit_rewrite(frame, &action->rewrite);
        break;
      case ACTION_PUSH_TAG:
        edit_push_tag(frame, action->tag);
        break;
      case ACTION_POP_TAG:
        edit_pop_tag(frame);
        break;
    }
  }
}
