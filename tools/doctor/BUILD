load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "guest", "kernel_test")

cc_library(
    name = "doctor",
    srcs = [
        "devices.cc",
        "kernel.cc",
    ],
    hdrs = [
        "devices.h",
        "findings.h",
        "kernel.h",
    ],
    visibility = ["//tools/cli/commands:__pkg__"],
    deps = [
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//offload/flower",
        "//offload/netlink",
        "//offload/ports",
        "//proto:api",
        "//tools/os",
        "@system//:absl",
        "@system//:libbpf",
    ],
)

kernel_test(
    name = "doctor_test",
    srcs = ["doctor_test.cc"],
    data = [
        "//controller:flowtierd",
        "//tools/cli:flowtier",
    ],
    guests = [guest("6.1")],
    deps = [
        "//tests/lab",
        "@system//:absl",
        "@system//:gtest_main",
        "@system//:json",
    ],
)
