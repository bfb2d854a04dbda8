# The namespaces, traffic generator and guests around a switch that is measured.

load("//bazel:bpf.bzl", "bpf_skeleton")
load("//bazel:cc.bzl", "cc_library")

package(
    default_testonly = True,
    default_visibility = ["//tools/bench:__subpackages__"],
)

bpf_skeleton(
    name = "ft_wire",
    src = "wire.bpf.c",
    hdrs = [
        "bpf_map.h",
        "//tools/bench:wire_layout.h",
    ],
)

bpf_skeleton(
    name = "ft_bare",
    src = "bare.bpf.c",
    hdrs = ["bpf_map.h"],
)

cc_library(
    name = "rig",
    srcs = [
        "bare_program.cc",
        "exchanges.cc",
        "guest.cc",
        "outside.cc",
        "pinned.h",
        "rig.cc",
        "wire.cc",
        "xdp.cc",
    ],
    hdrs = [
        "bare_program.h",
        "exchanges.h",
        "guest.h",
        "outside.h",
        "rig.h",
        "wire.h",
        "xdp.h",
    ],
    deps = [
        ":ft_bare",
        ":ft_wire",
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//tests/lab",
        "//tools/bench:basics",
        "//tools/bench/plan",
        "//tools/frames",
        "//tools/os",
        "@system//:absl",
        "@system//:libbpf",
    ],
)
