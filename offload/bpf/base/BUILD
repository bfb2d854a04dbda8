# What any user of BPF maps needs. It knows nothing of the switch's.

load("//bazel:cc.bzl", "cc_library")

cc_library(
    name = "base",
    srcs = [
        "grace_periods.cc",
        "inner_map.cc",
        "libbpf.cc",
        "map_reference.cc",
    ],
    hdrs = [
        "grace_periods.h",
        "inner_map.h",
        "libbpf.h",
        "map_reference.h",
        "shared_memory.h",
    ],
    visibility = [
        "//offload/bpf:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//datapath/base:mutex",
        "//datapath/base:posix",
        "@system//:absl",
        "@system//:libbpf",
    ],
)
