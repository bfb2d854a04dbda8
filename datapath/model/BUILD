# Fields, matches, actions, rules and resources, and what makes them valid.

load("//bazel:cc.bzl", "cc_library")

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
        "field.cc",
        "match.cc",
        "resource.cc",
        "rule.cc",
        "tunnel.cc",
        "validate.cc",
    ],
    hdrs = [
        "action.h",
        "drop_reason.h",
        "field.h",
        "key.h",
        "match.h",
        "resource.h",
        "rule.h",
        "tunnel.h",
        "types.h",
    ],
    deps = [
        "//bpf:layout",
        "//datapath/base:boxed",
        "//datapath/base:status_macros",
        "@system//:absl",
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
