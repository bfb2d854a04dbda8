load("//bazel:cc.bzl", "cc_library")

package(default_visibility = [
    "//controller:__subpackages__",
    "//offload/backend:__pkg__",
    "//offload/bpf:__pkg__",
    "//offload/flower:__pkg__",
    "//offload/netlink:__pkg__",
    "//offload/ports:__pkg__",
])

cc_library(
    name = "room",
    hdrs = ["room.h"],
    deps = ["//bpf:layout"],
)

cc_library(
    name = "tier_traits",
    hdrs = ["tier_traits.h"],
    deps = [
        "//bpf:layout",
        "//datapath/model",
    ],
)

cc_library(
    name = "tier",
    hdrs = [
        "port_state.h",
        "tier.h",
        "tier_list.h",
    ],
    deps = [
        ":room",
        ":tier_traits",
        "//datapath/model",
        "//datapath/packet",
        "//datapath/translate",
        "//offload/restart",
        "@system//:absl",
    ],
)
