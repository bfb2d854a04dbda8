load("//bazel:bpf.bzl", "bpf_skeleton")
load("//bazel:cc.bzl", "cc_binary")

# Another release of the daemon, to upgrade to and from. Its BPF table has the counters at the start
# of a record, and a different hash. The linker takes its object in place of the library's.

genrule(
    name = "other_layout",
    srcs = ["//bpf:layout.h"],
    outs = ["layout.h"],
    cmd = """
sed -e '/^struct ft_flow {/,/^};/{/union {/,/__u64 bytes;/d}' \\
    -e 's/^struct ft_flow {/& union { __u64 packets, counted_in; }; __u64 bytes;/' \\
    -e 's/(sum + mask_id)/(sum + 3 * mask_id)/' $< > $@
grep -q 'ft_flow { union' $@ && grep -q '3 . mask_id' $@
""",
)

# The other layout comes first, and its include guard keeps the real one out.
genrule(
    name = "other_sources",
    srcs = [
        "//bpf:switch.bpf.c",
        "//offload/bpf:bpf_unit",
    ],
    outs = [
        "switch.bpf.c",
        "bpf_unit.cc",
    ],
    cmd = """
for source in $(SRCS); do
  sed -e '1i #include "tests/upgrade/layout.h"' \\
      -e 's|bpf/ft_switch.skel.h|tests/upgrade/ft_switch.skel.h|' $$source > $(RULEDIR)/$${source##*/}
done
""",
)

bpf_skeleton(
    name = "ft_switch",
    src = "switch.bpf.c",
    hdrs = [
        "layout.h",
        "//bpf:headers",
    ],
)

cc_binary(
    name = "other_flowtierd",
    testonly = True,
    srcs = [
        "bpf_unit.cc",
        "layout.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":ft_switch",
        "//controller/daemon",
    ],
)
