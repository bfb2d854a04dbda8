load("//bazel:cc.bzl", "cc_library")

package(default_visibility = [
    "//controller:__subpackages__",
    "//offload:__subpackages__",
    "//tests/upgrade:__pkg__",
])

cc_library(
    name = "room",
    hdrs = ["room.h"],
    deps = ["//bpf:layout"],
)

cc_library(
    name = "tier",
    hdrs = [
        "port_state.h",
        "tier.h",
    ],
    deps = [
        ":room",
        "//datapath:flow",
        "//offload/journal",
        "@system//:absl",
    ],
)

cc_library(
    name = "passed_down",
    srcs = ["passed_down.cc"],
    hdrs = ["passed_down.h"],
    deps = [
        ":tier",
        "//datapath:flow",
        "//offload/flower",
    ],
)
