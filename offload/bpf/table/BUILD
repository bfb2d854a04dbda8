# The writer's side of the packed table (bpf/table/layout.h).

load("//bazel:cc.bzl", "cc_library")

cc_library(
    name = "table",
    srcs = [
        "arena.cc",
        "bucket_array.cc",
        "packed_table.cc",
        "prefilter.cc",
        "records.cc",
        "slot_layout.cc",
        "subtable.cc",
        "totals.cc",
    ],
    hdrs = [
        "arena.h",
        "bucket_array.h",
        "majority.h",
        "packed_table.h",
        "prefilter.h",
        "records.h",
        "slot_layout.h",
        "subtable.h",
        "totals.h",
    ],
    visibility = [
        "//offload/bpf:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//bpf:table_layout",
        "//datapath/base:mutex",
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//offload/bpf/base",
        "//offload/restart",
        "@system//:absl",
        "@system//:libbpf",
    ],
)
