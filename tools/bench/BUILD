load("//bazel:bpf.bzl", "bpf_skeleton")
load("//bazel:kernel_test.bzl", "kernel_test")

bpf_skeleton(
    name = "ft_loop",
    src = "loop.bpf.c",
    hdrs = ["loop_layout.h"],
)

cc_library(
    name = "closed_loop",
    srcs = ["closed_loop.cc"],
    hdrs = [
        "closed_loop.h",
        "loop_layout.h",
    ],
    deps = [
        ":ft_loop",
        "//datapath:status_macros",
        "//tools/frames",
        "//tools/lab",
        "@system//:absl",
        "@system//:libbpf",
    ],
)

kernel_test(
    name = "closed_loop_test",
    srcs = ["closed_loop_test.cc"],
    tags = ["host_only"],
    deps = [
        ":closed_loop",
        "//tools/frames",
        "//tools/lab",
        "@system//:gtest_main",
    ],
)

cc_library(
    name = "comparison",
    srcs = ["comparison.cc"],
    hdrs = ["comparison.h"],
    deps = [
        "//datapath:status_macros",
        "//tools/lab",
        "@system//:absl",
    ],
)

cc_test(
    name = "comparison_test",
    size = "small",
    srcs = ["comparison_test.cc"],
    deps = [
        ":comparison",
        "@system//:gtest_main",
    ],
)

cc_binary(
    name = "forwarding",
    srcs = [
        "flowtier_subject.h",
        "forwarding.cc",
        "packet_rate.cc",
        "packet_rate.h",
        "tcp_rate.cc",
        "tcp_rate.h",
    ],
    data = ["//controller:flowtierd"],
    deps = [
        ":closed_loop",
        ":comparison",
        "//datapath:status_macros",
        "//tools/lab",
        "//tools/lab:switch",
        "@system//:absl",
        "@system//:cli11",
    ],
)

cc_binary(
    name = "flower",
    srcs = [
        "filter_watch.cc",
        "filter_watch.h",
        "flower.cc",
        "install_rate.cc",
        "install_rate.h",
    ],
    data = ["//controller:flowtierd"],
    deps = [
        ":closed_loop",
        ":comparison",
        "//datapath:status_macros",
        "//tools/lab",
        "//tools/lab:switch",
        "@system//:absl",
        "@system//:cli11",
    ],
)

cc_binary(
    name = "restart",
    srcs = ["restart.cc"],
    data = ["//controller:flowtierd"],
    deps = [
        ":closed_loop",
        "//datapath:status_macros",
        "//tools/lab",
        "//tools/lab:switch",
        "@system//:absl",
        "@system//:cli11",
    ],
)
