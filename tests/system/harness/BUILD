load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "TEST_COPTS")

package(default_visibility = [
    "//controller/switch:__pkg__",
    "//tests:__subpackages__",
])

cc_library(
    name = "traffic",
    testonly = True,
    srcs = [
        "must.cc",
        "traffic.cc",
    ],
    hdrs = [
        "dice.h",
        "must.h",
        "traffic.h",
    ],
    deps = [
        "//tests/lab",
        "//tools/frames",
        "//tools/os",
        "@system//:absl",
        "@system//:gtest",
    ],
)

cc_library(
    name = "fixture",
    testonly = True,
    srcs = [
        "fixture.cc",
        "requests.cc",
        "simulated_nic.cc",
        "stack_listener.cc",
        "stream.cc",
        "testbed.cc",
        "wires.cc",
    ],
    hdrs = [
        "fixture.h",
        "hw_fixture.h",
        "load.h",
        "requests.h",
        "simulated_nic.h",
        "stack_listener.h",
        "stream.h",
        "suite_placements.h",
        "testbed.h",
        "wires.h",
    ],
    copts = TEST_COPTS,
    data = ["//controller:flowtierd"],
    deps = [
        ":traffic",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//datapath/text",
        "//proto:api",
        "//proto:codec",
        "//tests/lab",
        "//tools/client",
        "//tools/frames",
        "//tools/os",
        "@system//:absl",
        "@system//:gtest",
    ],
)

cc_library(
    name = "kernel_maps",
    testonly = True,
    srcs = ["kernel_maps.cc"],
    hdrs = ["kernel_maps.h"],
    copts = TEST_COPTS,
    deps = [
        ":traffic",
        "//bpf:table_layout",
        "//datapath/base:posix",
        "//offload/bpf/base",
        "//offload/restart",
        "@system//:absl",
    ],
)

cc_library(
    name = "calls",
    testonly = True,
    srcs = ["calls.cc"],
    hdrs = ["calls.h"],
    copts = TEST_COPTS,
    deps = [
        "//datapath/base:status_macros",
        "//tools/client",
        "//tools/os",
        "@system//:absl",
        "@system//:grpc",
    ],
)

cc_library(
    name = "bpf_placements",
    testonly = True,
    srcs = ["bpf_placements.cc"],
    copts = TEST_COPTS,
    deps = [":fixture"],
    alwayslink = True,
)

cc_library(
    name = "flower_placements",
    testonly = True,
    srcs = ["flower_placements.cc"],
    copts = TEST_COPTS,
    deps = [":fixture"],
    alwayslink = True,
)

cc_library(
    name = "tunnel_fixture",
    testonly = True,
    srcs = ["tunnel_fixture.cc"],
    hdrs = ["tunnel_fixture.h"],
    copts = TEST_COPTS,
    deps = [
        ":fixture",
        "//tests/lab",
        "@system//:absl",
    ],
)
