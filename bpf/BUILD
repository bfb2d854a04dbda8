load("//bazel:bpf.bzl", "bpf_skeleton")
load("//bazel:cc.bzl", "cc_library")

cc_library(
    name = "layout",
    hdrs = ["layout.h"],
    visibility = [
        "//datapath:__subpackages__",
        "//offload:__subpackages__",
        "//tools/hops:__pkg__",
    ],
)

cc_library(
    name = "table_layout",
    hdrs = ["table/layout.h"],
    visibility = [
        "//offload:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [":layout"],
)

# The C that the workers run too.
cc_library(
    name = "shared",
    hdrs = [
        "shared/connection.h",
        "shared/context.h",
        "shared/eviction.h",
        "shared/nat.h",
        "shared/packet.h",
        "shared/portable.h",
        "shared/select.h",
        "shared/stage.h",
        "shared/table.h",
        "shared/tcp.h",
        "shared/timeouts.h",
        "shared/tracker.h",
        "stage_layout.h",
    ],
    visibility = [
        "//datapath:__subpackages__",
        "//offload:__subpackages__",
    ],
    deps = [":layout"],
)

exports_files(
    [
        "kernel_types.h",
        "layout.h",
        "switch.bpf.c",
        "table/layout.h",
    ],
    visibility = [
        "//tests/upgrade:__pkg__",
        "//tools/hops:__pkg__",
    ],
)

filegroup(
    name = "headers",
    srcs = glob(["**/*.h"]),
    visibility = ["//tests/upgrade:__pkg__"],
)

bpf_skeleton(
    name = "ft_switch",
    src = "switch.bpf.c",
    hdrs = [":headers"],
    visibility = ["//offload:__subpackages__"],
)
