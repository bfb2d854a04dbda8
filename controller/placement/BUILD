load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//controller:__subpackages__"])

# Decides. It knows no kernel, clock or flow.
cc_library(
    name = "policy",
    srcs = ["policy.cc"],
    hdrs = [
        "policy.h",
        "rate_meter.h",
    ],
    deps = [
        "//datapath:rule",
        "//offload:room",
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
        "tier_list.h",
        "usual_packets.h",
    ],
    deps = [
        ":policy",
        "//controller:two_stages",
        "//datapath:flow",
        "//datapath/text:rate_text",
        "//offload:tier",
        "@system//:absl",
    ],
)

cc_test(
    name = "policy_test",
    size = "small",
    srcs = ["policy_test.cc"],
    deps = [
        ":policy",
        "//controller/placement/simulation",
        "@system//:gtest_main",
    ],
)
