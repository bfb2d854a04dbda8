// Whether a packet's checksums are right, at the tc hook. Its IP header must follow the Ethernet
// header, with lengths that the parser has accepted and no IPv6 extension headers.

#ifndef FLOWTIER_BPF_CHECKSUMS_H_
#define FLOWTIER_BPF_CHECKSUMS_H_

#include "bpf/edit.h"

enum { FT_CHUNK_BYTES = 256, FT_MAX_CHUNKS = FT_MAX_MTU / FT_CHUNK_BYTES + 1 };

// Copies at most a chunk of `bytes`, which is not zero. Returns how many, or zero if it fails.
static __always_inline __u32 ft_load_chunk(struct __sk_buff* skb, __u32 offset, __u32 bytes,
                                           void* chunk) {
  __u64 last = (bytes < FT_CHUNK_BYTES ? bytes : FT_CHUNK_BYTES) - 1;
  barrier_var(last);  // In this form Linux 6.1's verifier sees that the size is in range.
  const __u64 size = last % FT_CHUNK_BYTES + 1;
  return bpf_skb_load_bytes(skb, offset, chunk, size) ? 0 : size;
}

// Adds the first chunk of `bytes` to a ones' complement sum.
__noinline __u32 ft_sum_chunk(struct __sk_buff* skb, __u32 offset, __u32 bytes, __u32 sum) {
  __be32 chunk[FT_CHUNK_BYTES / 4] = {};
  ft_load_chunk(skb, offset, bytes, chunk);
  return bpf_csum_diff(0, 0, chunk, sizeof(chunk), sum);
}

__noinline __u32 ft_crc32c_byte(__u32 crc, __u8 byte) {
  crc ^= byte;
#pragma unroll
  for (int bit = 0; bit < 8; bit++) {
    // Recent verifiers follow two paths from a mask that is 0 or -1, as they do from a branch.
    __u32 low = crc & 1;
    barrier_var(low);
    crc = crc >> 1 ^ low * 0x82f63b78;
  }
  return crc;
}

// Adds the first chunk of `bytes` to a CRC-32C.
__noinline __u32 ft_crc_chunk(struct __sk_buff* skb, __u32 offset, __u32 bytes, __u32 crc) {
  __u8 chunk[FT_CHUNK_BYTES] __attribute__((aligned(8))) = {};
  const __u32 size = ft_load_chunk(skb, offset, bytes, chunk);
#pragma nounroll
  for (__u32 i = 0; i < FT_CHUNK_BYTES && i < size; i++) crc = ft_crc32c_byte(crc, chunk[i]);
  return crc;
}

static __always_inline __u32 ft_for_chunks(struct __sk_buff* skb, __u32 offset, __u32 end,
                                           __u32 state, bool crc) {
#pragma nounroll
  for (int i = 0; i < FT_MAX_CHUNKS && offset < end; i++, offset += FT_CHUNK_BYTES) {
    state = crc ? ft_crc_chunk(skb, offset, end - offset, state)
                : ft_sum_chunk(skb, offset, end - offset, state);
  }
  return state;
}

__noinline int ft_sum_is_right(struct __sk_buff* skb, __u32 offset, __u32 end, __u32 seed) {
  return ft_fold(ft_for_chunks(skb, offset, end, seed, false)) == 0xffff;
}

// SCTP's CRC follows 8 bytes of header. It is little-endian, and is taken with zero in its place.
__noinline int ft_sctp_crc_is_right(struct __sk_buff* skb, __u32 offset, __u32 end) {
  __u32 stored;
  if (bpf_skb_load_bytes(skb, offset + 8, &stored, sizeof(stored))) return false;
  __u32 crc = ft_crc_chunk(skb, offset, 8, ~0U);
  for (int i = 0; i < 4; i++) crc = ft_crc32c_byte(crc, 0);
  crc = ft_for_chunks(skb, offset + FT_SCTP_HEADER_BYTES, end, crc, true);
  return ~crc == bpf_ntohl(__builtin_bswap32(stored));
}

// Whether the sender has left a checksum for a device to finish (CHECKSUM_PARTIAL). A program
// cannot read that, but only then does the kernel's helper ignore a change to the payload.
__noinline int ft_checksum_is_unfinished(struct __sk_buff* skb, __u32 field) {
  __u16 before, after;
  return !bpf_skb_load_bytes(skb, field, &before, sizeof(before)) &&
         !bpf_l4_csum_replace(skb, field, 0, 1, 0) &&
         !bpf_skb_load_bytes(skb, field, &after, sizeof(after)) &&
         !bpf_skb_store_bytes(skb, field, &before, sizeof(before), 0) && after == before;
}

// True too of a packet that has no such header, as with the next.
__noinline int ft_ipv4_checksum_is_right(struct __sk_buff* skb) {
  __u32 header[15] = {};
  if (skb->protocol != bpf_htons(ETH_P_IP)) return true;
  if (bpf_skb_load_bytes(skb, ETH_HLEN, header, 1)) return false;
  __u64 bytes = 4 * ((struct iphdr*)header)->ihl;
  barrier_var(bytes);
  return bytes >= sizeof(struct iphdr) && !bpf_skb_load_bytes(skb, ETH_HLEN, header, bytes) &&
         ft_fold((__u32)bpf_csum_diff(0, 0, header, sizeof(header), 0)) == 0xffff;
}

// For one whole packet. An unfinished checksum is right if finishing it would make it so.
__noinline int ft_transport_checksum_is_right(struct __sk_buff* skb) {
  __u32 l4, end, addresses;
  __u8 proto;
  if (skb->protocol == bpf_htons(ETH_P_IP)) {
    struct iphdr ip;
    if (bpf_skb_load_bytes(skb, ETH_HLEN, &ip, sizeof(ip))) return false;
    l4 = ETH_HLEN + 4 * ip.ihl;
    end = ETH_HLEN + bpf_ntohs(ip.tot_len);
    proto = ip.protocol;
    addresses = ft_fold((__u64)ip.saddr + ip.daddr);
    if (proto == IPPROTO_ICMP) return ft_sum_is_right(skb, l4, end, 0);
    if (proto == IPPROTO_ICMPV6) return true;
  } else if (skb->protocol == bpf_htons(ETH_P_IPV6)) {
    struct ipv6hdr ip;
    if (bpf_skb_load_bytes(skb, ETH_HLEN, &ip, sizeof(ip))) return false;
    l4 = ETH_HLEN + sizeof(ip);
    end = l4 + bpf_ntohs(ip.payload_len);
    proto = ip.nexthdr;
    addresses = bpf_csum_diff(0, 0, (__be32*)&ip.saddr, 2 * sizeof(ip.saddr), 0);
  } else {
    return true;
  }

  if (proto == IPPROTO_SCTP) {
    return ft_checksum_is_unfinished(skb, l4 + 8) || ft_sctp_crc_is_right(skb, l4, end);
  }
  if (proto != IPPROTO_TCP && proto != IPPROTO_UDP && proto != IPPROTO_ICMPV6) return true;
  const __u32 field = l4 + (proto == IPPROTO_TCP ? 16 : proto == IPPROTO_UDP ? 6 : 2);
  const __u16 pseudo_header = ft_fold((__u64)addresses + bpf_htons(proto) + bpf_htons(end - l4));
  __u16 checksum;
  if (bpf_skb_load_bytes(skb, field, &checksum, sizeof(checksum))) return false;
  if (proto == IPPROTO_UDP && !checksum) return true;  // The sender chose to have none.
  return (checksum == pseudo_header && ft_checksum_is_unfinished(skb, field)) ||
         ft_sum_is_right(skb, l4, end, pseudo_header);
}

#endif  // FLOWTIER_BPF_CHECKSUMS_H_
