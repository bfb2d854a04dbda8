// Chooses the addresses and ports that a new connection is translated to.
//
// A host always gets the same address of a range while that has ports left. It keeps its port if it
// can, and otherwise gets one at random, so that nobody off the path can guess it.

#ifndef FLOWTIER_BPF_SHARED_NAT_H_
#define FLOWTIER_BPF_SHARED_NAT_H_

#include "bpf/shared/table.h"

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

// A range that is all but used up must not cost a search of it all.
static const __u32 FT_MOST_NAT_TRIES = 2048;

enum {
  FT_FUSSY_NAT_TRIES = 32,  // After so many, a closed connection's port will do.
  FT_FIRST_USER_PORT = 1024,
};

// One half of an address as a number. An IPv4 address is in the low half.
FT_INLINE __u64 ft_address_half(const struct ft_tuple* tuple, int side, bool high) {
  if (!tuple->ipv6) return high ? 0 : FT_SWAP32(tuple->addresses[0][side]);
  const int word = high ? 0 : 2;
  return (__u64)FT_SWAP32(tuple->addresses[word][side]) << 32 |
         FT_SWAP32(tuple->addresses[word + 1][side]);
}

// To the `n`th address of the range, counting from the host's own.
FT_INLINE void ft_set_address(struct ft_binding* binding, int side, __u32 n) {
  const struct ft_nat* nat = &binding->nat;
  if (!nat->has_addresses) return;
  const __u64 count = nat->more_addresses + 1;
  __u64 offset = 0;
  if (count != 1) offset = count ? (binding->host % count + n) % count : binding->host + n;
  const __u64 low = nat->first_address[1] + offset;
  const __u64 high = nat->first_address[0] + (low < offset);
  struct ft_tuple* tuple = &binding->reply;
  if (!tuple->ipv6) {
    struct ft_tuple whole = {};  // As in ft_set_port.
    whole.words[1] = tuple->words[1];
    whole.addresses[0][side] = FT_SWAP32((__u32)low);
    tuple->words[1] = whole.words[1];
    return;
  }
  tuple->addresses[0][side] = FT_SWAP32((__u32)(high >> 32));
  tuple->addresses[1][side] = FT_SWAP32((__u32)high);
  tuple->addresses[2][side] = FT_SWAP32((__u32)(low >> 32));
  tuple->addresses[3][side] = FT_SWAP32((__u32)low);
}

// The kernel's generator can be predicted from its output, so that goes through the table's secret.
FT_INLINE __u32 ft_draw(const struct ft_context* context, __u32 count) {
  return ft_bucket(ft_finish(ft_mix(ft_shape(context)->seeds[2], ft_random()), 0), count);
}

FT_INLINE bool ft_in_range(const struct ft_nat* nat, __be16 port) {
  return (__u16)(FT_SWAP16(port) - nat->first_port) <= nat->more_ports;
}

// Tries one tuple for the replies: for each address the host's own port, and then the others.
FT_FUNCTION int ft_try_binding(struct ft_context* context, __u32 turn) {
  if (!context) return true;
  struct ft_binding* binding = &context->binding;
  const __u32 n = turn ? turn % binding->tries_each : 0;
  if (n == 0) {
    if (binding->nat.side == FT_NEW_SOURCE_NAT) {
      ft_set_address(binding, FT_DESTINATION, turn ? turn / binding->tries_each : 0);
    }
    ft_set_port(&binding->reply, FT_DESTINATION, binding->own_port);
    if (!binding->own_port_first) return false;
  } else {
    // Steps of a prime that is above any count visit each port once.
    const __u32 ports = binding->nat.more_ports + 1U;
    binding->offset = n == 1 ? ft_draw(context, ports) : (binding->offset + 65537) % ports;
    ft_set_port(&binding->reply, FT_DESTINATION,
                FT_SWAP16((__u16)(binding->nat.first_port + binding->offset)));
  }

  const struct ft_tuple* reply = &binding->reply;
  if (context->presumes_new) return binding->found = true;
  const __u32 link = ft_may_be_taken(context, reply) ? ft_search_index(context, reply) : 0;
  const struct ft_found holder = ft_follow_link(context, link, reply);
  binding->found = !holder.connection || holder.link >> 1 == binding->replaced ||
                   ft_has_expired(context, holder.connection, holder.status);
  if (!binding->found && !binding->found_closed && ft_is_closed(holder.status)) {
    binding->closed = binding->reply;
    binding->found_closed = true;
  }
  return binding->found || (binding->found_closed && turn >= FT_FUSSY_NAT_TRIES);
}
FT_LOOP_BODY(ft_try_binding)

// Sets the connection's `after`, such that no other connection has its reverse. False if it finds
// no such tuple, and then it has the last that was tried.
FT_INLINE bool ft_bind(struct ft_context* context, const struct ft_nat* given,
                       struct ft_tracked* tracked) {
  if (context->presumes_new && !(given->has_addresses | given->first_port | given->random))
    return true;
  const struct ft_tuple* original = &tracked->before;
  struct ft_binding* binding = &context->binding;
  struct ft_nat* nat = &binding->nat;
  *nat = *given;
  ft_reverse(original, &binding->reply);
  binding->host = ft_mix(ft_mix(ft_address_half(original, FT_SOURCE, true), 0),
                         ft_address_half(original, FT_SOURCE, false));
  binding->replaced = tracked->link >> 1;
  binding->own_port = original->ports[FT_SOURCE];
  binding->found = binding->found_closed = false;

  // A destination is settled at once. If two connections then look alike, the source port gives
  // way.
  const bool source = nat->side == FT_NEW_SOURCE_NAT;
  const bool has_range = nat->first_port && ft_has_ports(original->protocol);
  if (nat->side == FT_NEW_DESTINATION_NAT) {
    ft_set_address(binding, FT_SOURCE, 0);
    if (has_range && !ft_in_range(nat, original->ports[FT_DESTINATION])) {
      const __u32 offset = nat->more_ports ? ft_draw(context, nat->more_ports + 1U) : 0;
      binding->reply.ports[FT_SOURCE] = FT_SWAP16((__u16)(nat->first_port + offset));
    }
    if (context->presumes_new) {
      ft_reverse(&binding->reply, &tracked->after);
      return true;
    }
  }
  const bool may_change_port =
      nat->side >= FT_NEW_SOURCE_NAT && (ft_has_ports(original->protocol) || ft_is_icmp(original));
  binding->own_port_first = !(source && may_change_port) ||
                            (!nat->random && (!has_range || ft_in_range(nat, binding->own_port)));
  if (!source || !has_range) {
    nat->first_port = FT_FIRST_USER_PORT;
    nat->more_ports = 0xffff - FT_FIRST_USER_PORT;
  }

  const __u64 more_addresses = source && nat->has_addresses ? nat->more_addresses : 0;
  const __u32 most_ports = more_addresses ? FT_MOST_NAT_TRIES / 2 : FT_MOST_NAT_TRIES;
  const __u32 ports = nat->more_ports < most_ports ? nat->more_ports + 1U : most_ports;
  binding->tries_each = 1 + (may_change_port ? ports : 0);
  if (!ft_try_binding(context, 0)) {
    const __u32 addresses =
        more_addresses < FT_MOST_NAT_TRIES ? more_addresses + 1 : FT_MOST_NAT_TRIES;
    const __u32 tries = addresses * binding->tries_each;
    FT_LOOP(tries <= FT_MOST_NAT_TRIES ? tries : FT_MOST_NAT_TRIES, ft_try_binding, context);
  }
  if (!binding->found && binding->found_closed) binding->reply = binding->closed;
  ft_reverse(&binding->reply, &tracked->after);
  return binding->found || binding->found_closed;
}

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_BPF_SHARED_NAT_H_
