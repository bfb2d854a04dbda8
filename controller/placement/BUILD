load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//controller/flows:__pkg__",
    "//controller/placement/simulation:__pkg__",
    "//controller/switch:__pkg__",
    "//controller/whole:__pkg__",
])

# Decides. It knows no kernel, clock or flow.
cc_library(
    name = "policy",
    srcs = ["policy.cc"],
    hdrs = [
        "policy.h",
        "rate_meter.h",
    ],
    deps = [
        "//datapath/model",
        "//offload:room",
        "//offload:tier_traits",
        "@system//:absl",
    ],
)

cc_library(
    name = "placement",
    srcs = [
        "ahead.cc",
        "mover.cc",
        "placer.cc",
    ],
    hdrs = [
        "ahead.h",
        "mover.h",
        "placed_flow.h",
        "placer.h",
        "usual_packets.h",
    ],
    deps = [
        ":policy",
        "//datapath/base:fair_mutex",
        "//datapath/base:two_stages",
        "//datapath/text:rate_text",
        "//datapath/translate",
        "//offload:tier",
        "@system//:absl",
    ],
)

cc_test(
    name = "policy_test",
    size = "medium",
    srcs = ["policy_test.cc"],
    deps = [
        ":policy",
        "//controller/placement/simulation",
        "@system//:gtest_main",
    ],
)
