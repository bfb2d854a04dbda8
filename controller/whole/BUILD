load("//bazel:cc.bzl", "cc_library")

cc_library(
    name = "whole",
    srcs = [
        "action_classes.cc",
        "census.cc",
        "count_notes.cc",
        "held_table.cc",
        "outcomes.cc",
        "whole_tables.cc",
    ],
    hdrs = [
        "action_classes.h",
        "census.h",
        "count_notes.h",
        "held_table.h",
        "outcomes.h",
        "whole_tables.h",
    ],
    visibility = ["//controller:__subpackages__"],
    deps = [
        "//controller:config",
        "//controller/placement",
        "//datapath:flow",
        "//datapath:status_macros",
        "//offload/bpf",
        "//offload/journal",
        "@system//:absl",
    ],
)
