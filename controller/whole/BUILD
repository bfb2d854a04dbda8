load("//bazel:cc.bzl", "cc_library")

package(default_visibility = [
    "//controller/flows:__pkg__",
    "//controller/switch:__pkg__",
])

cc_library(
    name = "whole",
    srcs = [
        "action_classes.cc",
        "held_table.cc",
        "outcomes.cc",
        "table_profile.cc",
        "whole_tables.cc",
    ],
    hdrs = [
        "action_classes.h",
        "held_table.h",
        "outcomes.h",
        "table_profile.h",
        "whole_tables.h",
    ],
    deps = [
        "//controller/config",
        "//controller/placement",
        "//controller/stats",
        "//datapath/base:fair_mutex",
        "//datapath/base:status_macros",
        "//datapath/classifier",
        "//datapath/model",
        "//datapath/translate",
        "//offload:tier",
        "//offload/bpf",
        "@system//:absl",
    ],
)
