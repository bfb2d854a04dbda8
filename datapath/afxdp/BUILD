# The `user` tier: AF_XDP workers, which also serve upcalls.

load("//bazel:cc.bzl", "cc_binary", "cc_library", "cc_test")

package(default_visibility = [
    "//controller:__subpackages__",
    "//offload:__subpackages__",
])

cc_library(
    name = "forwarder",
    srcs = [
        "backlog.cc",
        "flow_cache.cc",
        "forwarder.cc",
    ],
    hdrs = [
        "backlog.h",
        "flow_cache.h",
        "forwarder.h",
    ],
    deps = [
        "//datapath/base:clock",
        "//datapath/base:mutex",
        "//datapath/base:posix",
        "//datapath/base:prefetch",
        "//datapath/packet",
        "//datapath/state",
        "//datapath/translate",
        "@system//:absl",
    ],
)

cc_library(
    name = "workers",
    srcs = [
        "large_frames.cc",
        "worker.cc",
        "workers.cc",
        "xsk.cc",
    ],
    hdrs = [
        "large_frames.h",
        "worker.h",
        "workers.h",
        "xsk.h",
    ],
    deps = [
        ":forwarder",
        "//bpf:layout",
        "//datapath/base:clock",
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//datapath/packet",
        "@system//:absl",
        "@system//:libxdp",
    ],
)

cc_test(
    name = "forwarder_test",
    size = "small",
    srcs = [
        "backlog_test.cc",
        "forwarder_test.cc",
    ],
    deps = [
        ":forwarder",
        "//datapath/translate:test_pipeline",
        "@system//:gtest_main",
    ],
)

cc_test(
    name = "xsk_test",
    size = "small",
    srcs = ["xsk_test.cc"],
    deps = [
        ":workers",
        "@system//:gtest_main",
    ],
)

cc_binary(
    name = "datapath_benchmark",
    testonly = True,
    srcs = ["datapath_benchmark.cc"],
    deps = [
        ":forwarder",
        "//datapath/translate:test_pipeline",
        "@system//:benchmark",
    ],
)

cc_library(
    name = "test_switch",
    testonly = True,
    srcs = ["test_switch.cc"],
    hdrs = ["test_switch.h"],
    deps = [
        ":forwarder",
        "//datapath/base:clock",
        "//datapath/text",
        "//datapath/translate:test_pipeline",
        "@system//:absl",
    ],
)

cc_test(
    name = "stages_test",
    size = "small",
    srcs = ["stages_test.cc"],
    deps = [
        ":test_switch",
        "//datapath/translate",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
