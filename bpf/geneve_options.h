// Geneve's options (RFC 8926), for both hooks. A port understands at most one kind.

#ifndef FLOWTIER_BPF_GENEVE_OPTIONS_H_
#define FLOWTIER_BPF_GENEVE_OPTIONS_H_

#include "bpf/maps.h"

enum { FT_OPTION_WORDS = 64 };  // One more than a packet can have.

struct ft_options {
  __be32 words[FT_OPTION_WORDS];
};

// A packet's options are copied here, since they do not fit on the stack.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct ft_options);
} geneve_options SEC(".maps");

// Copies so many words there from a packet, with the hook's helper. False if it has too few.
#define FT_LOAD_OPTIONS(load, packet, offset, words)                                  \
  ({                                                                                  \
    struct ft_options* options = ft_element(&geneve_options, 0);                      \
    __u64 last = (words) - 1;                                                         \
    FT_HIDE(last);                                                                    \
    options&& last < FT_OPTION_WORDS && !load(packet, offset, options, 4 * last + 4); \
  })

// Reads so many words there. If one of the options has the `known` header, it sets `data`. False if
// they are malformed, or another is critical.
__noinline int ft_read_options(__u32 words, __be32 known, __be32* data) {
  enum { CRITICAL = 0x8000, RESERVED = 0xe0, LENGTH = 0x1f };
  const struct ft_options* options = ft_element(&geneve_options, 0);
  if (!options || !data) return false;
  __u32 at = 0;
#pragma nounroll
  for (int i = 0; i < FT_OPTION_WORDS && at < words; i++) {
    const __u32 header = bpf_ntohl(options->words[at % FT_OPTION_WORDS]) & ~RESERVED;
    if (known && header == bpf_ntohl(known)) {
      *data = options->words[(at + 1) % FT_OPTION_WORDS];
    } else if (header & CRITICAL) {
      return false;
    }
    at = (at + 1 + (header & LENGTH)) | ft_opaque_zero;
  }
  return at == words;
}

#endif  // FLOWTIER_BPF_GENEVE_OPTIONS_H_
