load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "guest", "kernel_test")

cc_library(
    name = "lab",
    srcs = [
        "daemon.cc",
        "device_loan.cc",
        "device_state.cc",
        "frame_socket.cc",
        "interrupt.cc",
        "namespace.cc",
        "open_vswitch.cc",
        "ping.cc",
        "posix.cc",
        "process.cc",
        "socket_address.cc",
        "tcp.cc",
        "temp_dir.cc",
        "veth.cc",
    ],
    hdrs = [
        "daemon.h",
        "device_loan.h",
        "device_state.h",
        "frame_socket.h",
        "interrupt.h",
        "namespace.h",
        "open_vswitch.h",
        "parked_thread.h",
        "ping.h",
        "posix.h",
        "process.h",
        "socket_address.h",
        "tcp.h",
        "temp_dir.h",
        "tier_packets.h",
        "veth.h",
        "wait.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//tools/frames",
        "@system//:absl",
    ],
)

cc_library(
    name = "namespace_paths",
    srcs = ["namespace_paths.cc"],
    hdrs = ["namespace_paths.h"],
    visibility = ["//tools:__subpackages__"],
)

cc_library(
    name = "switch",
    srcs = ["switch.cc"],
    hdrs = ["switch.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        ":lab",
        "//datapath/base:status_macros",
        "//datapath/text",
        "//proto:codec",
        "//tools/client",
        "@system//:absl",
    ],
)

kernel_test(
    name = "lab_test",
    srcs = ["lab_test.cc"],
    guests = [guest("6.1")],
    deps = [
        ":lab",
        "//tools/frames",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
