load("//bazel:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "ports",
    srcs = [
        "captures.cc",
        "departed.cc",
        "device.cc",
        "device_plan.cc",
        "drivers.cc",
        "inspector.cc",
        "internal_devices.cc",
        "journal.cc",
        "ports.cc",
        "punt_device.cc",
        "tunnels.cc",
        "underlay.cc",
    ],
    hdrs = [
        "captures.h",
        "departed.h",
        "device.h",
        "device_plan.h",
        "drivers.h",
        "inspector.h",
        "internal_devices.h",
        "journal.h",
        "ports.h",
        "punt_device.h",
        "tunnels.h",
        "underlay.h",
    ],
    visibility = [
        "//controller:__subpackages__",
        "//offload:__subpackages__",
        "//tools/doctor:__pkg__",
    ],
    deps = [
        "//bpf:layout",
        "//datapath:status_macros",
        "//datapath/user:workers",
        "//offload:tier",
        "//offload/bpf",
        "//offload/flower",
        "//offload/journal",
        "//offload/net",
        "@system//:absl",
        "@system//:spdlog",
    ],
)

cc_test(
    name = "device_plan_test",
    size = "small",
    srcs = ["device_plan_test.cc"],
    deps = [
        ":ports",
        "@system//:gtest_main",
    ],
)
