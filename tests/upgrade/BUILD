load("//bazel:bpf.bzl", "bpf_skeleton")
load("//bazel:cc.bzl", "cc_binary")

# Another release of the daemon, to upgrade to and from. Its BPF table has its counters elsewhere,
# and a different hash. The linker takes its objects in place of the libraries'.

genrule(
    name = "other_layout",
    srcs = ["//bpf:table/layout.h"],
    outs = ["layout.h"],
    cmd = """
sed -e 's/margin.2 \\* FT_LINE_WORDS./margin[4 * FT_LINE_WORDS]/' \\
    -e 's/hash >> 24 |/hash >> 23 |/' $< > $@
grep -q 'margin.4' $@ && grep -q 'hash >> 23' $@
""",
)

# The other layout comes first, and its include guard keeps the real one out.
genrule(
    name = "other_sources",
    srcs = [
        "//bpf:switch.bpf.c",
        "//offload/bpf:bpf_unit",
        "//offload/bpf/table:table_unit",
    ],
    outs = [
        "switch.bpf.c",
        "bpf_unit.cc",
        "table_unit.cc",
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
        "table_unit.cc",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":ft_switch",
        "//controller/daemon:main",
    ],
)
