#include "actions.h"

#include <linux/tc_act/tc_csum.h>

#include "link.h"
#include "refuse.h"

static const u32 kSupportedChecksums = TCA_CSUM_UPDATE_FLAG_IPV4HDR | TCA_CSUM_UPDATE_FLAG_TCP |
                                       TCA_CSUM_UPDATE_FLAG_UDP | TCA_CSUM_UPDATE_FLAG_ICMP;

static bool is_final(const struct flow_action_entry* entry) {
  return entry->id == FLOW_ACTION_DROP || entry->id == FLOW_ACTION_REDIRECT;
}

static int read_output(struct action* action, const struct flow_action_entry* entry,
                       struct netlink_ext_ack* extack) {
  action->kind = ACTION_OUTPUT;
  action->port = port_of(entry->dev);
  return action->port ? 0 : REFUSE(extack, "The output device is not a port of this switch");
}

static int read_rewrite(struct action* action, const struct flow_action_entry* entry,
                        struct netlink_ext_ack* extack) {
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

static int read_action(struct action* action, const struct flow_action_entry* entry, bool rewritten,
                       struct netlink_ext_ack* extack) {
  switch (entry->id) {
    case FLOW_ACTION_DROP:
      return 0;
    case FLOW_ACTION_REDIRECT:
    case FLOW_ACTION_MIRRED:
      return read_output(action, entry, extack);
    case FLOW_ACTION_MANGLE:
      return read_rewrite(action, entry, extack);
    case FLOW_ACTION_CSUM:
      return check_checksum(entry, rewritten, extack);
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

int actions_from_flower(struct action* actions, const struct flow_action* list, bool basic,
                        struct netlink_ext_ack* extack) {
  bool rewritten = false;
  bool ended = false;
  for (unsigned int i = 0; i < list->num_entries; i++) {
    const struct flow_action_entry* entry = &list->entries[i];
    if (ended) return REFUSE(extack, "No action can follow a drop or a redirect");
    ended = is_final(entry);
    if (basic && !ended) return REFUSE(extack, "Only drop and redirect are supported");

    const int error = read_action(&actions[i], entry, rewritten, extack);
    if (error) return error;
    rewritten |= actions[i].kind == ACTION_REWRITE;
  }
  return ended ? 0 : REFUSE(extack, "The last action must be a drop or a redirect");
}

void actions_run(const struct action* actions, size_t count, struct frame* frame) {
  for (const struct action* action = actions; action < actions + count; action++) {
    switch (action->kind) {
      case ACTION_NONE:
        break;
      case ACTION_OUTPUT:
        link_send(action->port->host, action->port->far, frame->start, frame->end - frame->start);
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
