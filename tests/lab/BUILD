# Namespaces, veths, traffic and private daemons, for the tests, the benchmarks and the demo.

load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "guest", "kernel_test")

# Visibility is by package, and some of the packages below hold product code beside their tests.
# `testonly` keeps that code from depending on the lab.
package(default_testonly = True)

cc_library(
    name = "lab",
    srcs = [
        "daemon.cc",
        "device_loan.cc",
        "device_state.cc",
        "frame_socket.cc",
        "namespace.cc",
        "open_vswitch.cc",
        "ping.cc",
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
        "namespace.h",
        "open_vswitch.h",
        "ping.h",
        "socket_address.h",
        "tcp.h",
        "temp_dir.h",
        "tier_packets.h",
        "veth.h",
    ],
    visibility = [
        "//controller:__subpackages__",
        "//packaging:__pkg__",
        "//tests:__subpackages__",
        "//tools/bench:__subpackages__",
        "//tools/cli:__pkg__",
        "//tools/cni:__pkg__",
        "//tools/demo:__pkg__",
        "//tools/doctor:__pkg__",
        "//tools/hops:__pkg__",
        "//tools/lab:__pkg__",
        "//tools/python:__pkg__",
    ],
    deps = [
        "//datapath/base:status_macros",
        "//tools/frames",
        "//tools/os",
        "@system//:absl",
    ],
)

cc_library(
    name = "switch",
    srcs = ["switch.cc"],
    hdrs = ["switch.h"],
    visibility = [
        "//tools/bench:__subpackages__",
        "//tools/demo:__pkg__",
    ],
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
        "//tools/os",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

exports_files(["report.py"])
