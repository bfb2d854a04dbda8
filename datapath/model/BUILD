# Fields, matches, actions, rules and resources, and what makes them valid.

load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//controller:__subpackages__",
    "//datapath:__subpackages__",
    "//offload:__subpackages__",
    "//proto:__pkg__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

cc_library(
    name = "model",
    srcs = [
        "action_set.cc",
        "field.cc",
        "match.cc",
        "prerequisite.cc",
        "qos.cc",
        "resource.cc",
        "rule.cc",
        "shared_actions.cc",
        "tunnel.cc",
        "validate.cc",
    ],
    hdrs = [
        "action.h",
        "action_set.h",
        "drop_reason.h",
        "field.h",
        "field_info.h",
        "field_table.h",
        "key.h",
        "match.h",
        "prerequisite.h",
        "qos.h",
        "resource.h",
        "rule.h",
        "shared_actions.h",
        "tunnel.h",
        "types.h",
    ],
    deps = [
        "//bpf:layout",
        "//datapath/base:boxed",
        "//datapath/base:recent",
        "//datapath/base:status_macros",
        "@system//:absl",
    ],
)

cc_test(
    name = "field_test",
    size = "small",
    srcs = ["field_test.cc"],
    data = ["//:docs/rules.md"],
    deps = [
        ":model",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

cc_library(
    name = "changes",
    hdrs = ["changes.h"],
    deps = [
        "//datapath/base:mutex",
        "//datapath/base:posix",
    ],
)
