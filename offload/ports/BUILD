load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//controller:__subpackages__",
    "//offload/backend:__pkg__",
    "//tools/doctor:__pkg__",
])

cc_library(
    name = "ports",
    srcs = [
        "bonds.cc",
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
        "bonds.h",
        "captures.h",
        "departed.h",
        "device.h",
        "device_lock.h",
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
    deps = [
        "//bpf:layout",
        "//datapath/afxdp:workers",
        "//datapath/base:fair_mutex",
        "//datapath/base:mapped_file",
        "//datapath/base:status_macros",
        "//offload:tier",
        "//offload/bpf",
        "//offload/flower",
        "//offload/netlink",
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
