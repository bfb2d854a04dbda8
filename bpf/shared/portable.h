// What lets the code in this folder compile both into the BPF programs, as C, and into the daemon,
// as C++.

#ifndef FLOWTIER_BPF_SHARED_PORTABLE_H_
#define FLOWTIER_BPF_SHARED_PORTABLE_H_

#include <linux/types.h>

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

#ifdef __bpf__

#include <stdbool.h>
#include <bpf/bpf_helpers.h>

#define FT_INLINE static __always_inline

// The verifier checks such a function once, whoever calls it, and so takes its pointers for
// possibly null.
#define FT_FUNCTION __noinline

// Before a function that stores nothing.
#define FT_PURE __attribute__((pure))

// Before a loop that usually ends early, or whose copies would take too much of the BPF stack.
#define FT_ROLLED _Pragma("nounroll")

// For a word that another processor may store to at any time.
#define FT_LOAD(word) (*(const volatile typeof(word)*)&(word))
#define FT_STORE(word, value) (*(volatile typeof(word)*)&(word) = (value))

// Calls `body(context, i)` for each i below `count`, until that returns true. The verifier
// would go through a plain loop turn by turn.
#define FT_LOOP_BODY(body)                                        \
  static long body##_turn(__u32 i, struct ft_context** context) { \
    long stop = body(*context, i);                                \
    barrier_var(stop);                                            \
    return stop & 1;                                              \
  }
#define FT_LOOP(count, body, context)           \
  do {                                          \
    struct ft_context* on_stack = (context);    \
    bpf_loop(count, body##_turn, &on_stack, 0); \
  } while (0)

// Keeps the compiler from using what it knows of a variable. Unlike barrier_var, it does not also
// make it forget what it knows of memory.
#define FT_HIDE(variable) asm("" : "+r"(variable))

// Has the variable computed before any later load. Otherwise the compiler may do all loads first,
// and keep what they give on the stack.
#define FT_KEEP_ORDER(variable) barrier_var(variable)

// An index that is below `size`, a power of two, in a form that shows the verifier so.
FT_INLINE __u64 ft_below(__u64 index, __u64 size) {
  if (!__builtin_constant_p(index)) FT_HIDE(index);
  return index % size;
}

FT_INLINE __u32 ft_random(void) { return bpf_get_prandom_u32(); }

#else

#include <random>

#define FT_INLINE [[gnu::always_inline]] inline
#define FT_FUNCTION inline
#define FT_PURE
#define FT_HIDE(variable)
#define FT_KEEP_ORDER(variable)
#define FT_ROLLED
#define FT_LOAD(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)
#define FT_STORE(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELEASE)
#define FT_LOOP_BODY(body)
#define FT_LOOP(count, body, context) \
  for (__u32 turn = 0; turn < (count) && !body(context, turn);) ++turn

FT_INLINE __u64 ft_below(__u64 index, __u64 /*size*/) { return index; }

inline __u32 ft_random() {
  thread_local std::random_device device;
  return device();
}

#endif

// Whether the word had the `expected` value. It is a full barrier.
#define FT_REPLACE(word, expected, value) \
  ft_is_true(__sync_val_compare_and_swap(&(word), expected, value) == (expected))
FT_INLINE bool ft_is_true(bool value) { return value; }  // So that a caller may ignore it.

// Both ways between network and host order.
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define FT_SWAP16(value) __builtin_bswap16(value)
#define FT_SWAP32(value) __builtin_bswap32(value)
#else
#define FT_SWAP16(value) (value)
#define FT_SWAP32(value) (value)
#endif

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_BPF_SHARED_PORTABLE_H_
