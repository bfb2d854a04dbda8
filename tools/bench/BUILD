load("//bazel:bpf.bzl", "bpf_skeleton")
load("//bazel:cc.bzl", "cc_binary", "cc_library", "cc_test")
load("//bazel:kernel_test.bzl", "kernel_test")

bpf_skeleton(
    name = "ft_wire",
    src = "wire.bpf.c",
    hdrs = [
        "bpf_map.h",
        "wire_layout.h",
    ],
)

bpf_skeleton(
    name = "ft_bare",
    src = "bare.bpf.c",
    hdrs = ["bpf_map.h"],
)

cc_library(
    name = "basics",
    hdrs = [
        "flows.h",
        "spread.h",
    ],
    deps = [
        "//tools/frames",
        "@system//:absl",
    ],
)

# What is to be measured. No kernel is involved.
cc_library(
    name = "plan",
    srcs = [
        "classbench.cc",
        "edge_workloads.cc",
        "plan.cc",
        "scenario.cc",
        "workload.cc",
    ],
    hdrs = [
        "classbench.h",
        "edge_workloads.h",
        "plan.h",
        "scenario.h",
        "wire_layout.h",
        "workload.h",
    ],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":basics",
        "//datapath/base:status_macros",
        "//tests/lab",
        "//tools/frames",
        "@system//:absl",
    ],
)

cc_library(
    name = "rig",
    srcs = [
        "bare_program.cc",
        "guest.cc",
        "outside.cc",
        "rig.cc",
        "wire.cc",
        "xdp.cc",
    ],
    hdrs = [
        "bare_program.h",
        "guest.h",
        "outside.h",
        "rig.h",
        "wire.h",
        "xdp.h",
    ],
    deps = [
        ":basics",
        ":ft_bare",
        ":ft_wire",
        ":plan",
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//tests/lab",
        "//tools/frames",
        "@system//:absl",
        "@system//:libbpf",
    ],
)

cc_library(
    name = "subjects",
    srcs = [
        "afxdp_subject.cc",
        "bridge.cc",
        "bridge.h",
        "flowtier_subject.cc",
        "kernel_subjects.cc",
        "linux_subjects.cc",
        "ovs_subject.cc",
        "subject.cc",
    ],
    hdrs = ["subject.h"],
    deps = [
        ":basics",
        ":rig",
        "//datapath/base:status_macros",
        "//tests/lab",
        "//tests/lab:switch",
        "@system//:absl",
        "@system//:libxdp_sockets",
    ],
)

# The body of `flowtier bench`.
cc_library(
    name = "bench",
    srcs = [
        "formats.cc",
        "html.cc",
        "measures.cc",
        "results.cc",
        "runner.cc",
        "usage.cc",
    ],
    hdrs = [
        "formats.h",
        "html.h",
        "measures.h",
        "results.h",
        "runner.h",
        "usage.h",
    ],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":basics",
        ":plan",
        ":subjects",
        "//datapath/base:status_macros",
        "//tests/lab",
        "@system//:absl",
        "@system//:protobuf",
    ],
)

cc_library(
    name = "comparison",
    srcs = ["comparison.cc"],
    hdrs = ["comparison.h"],
    deps = [
        ":basics",
        "//datapath/base:status_macros",
        "//tests/lab",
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
        ":basics",
        ":comparison",
        "//datapath/base:status_macros",
        "//tests/lab",
        "//tests/lab:switch",
        "@system//:absl",
        "@system//:cli11",
    ],
)

cc_binary(
    name = "restart",
    srcs = ["restart.cc"],
    data = ["//controller:flowtierd"],
    deps = [
        ":basics",
        "//datapath/base:status_macros",
        "//tests/lab",
        "//tests/lab:switch",
        "@system//:absl",
        "@system//:cli11",
    ],
)

cc_test(
    name = "plan_test",
    size = "small",
    srcs = ["plan_test.cc"],
    deps = [
        ":basics",
        ":plan",
        "//datapath/text",
        "//datapath/translate:test_pipeline",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "bench_test",
    srcs = ["bench_test.cc"],
    data = [
        "//controller:flowtierd",
        "//tools/cli:flowtier",
    ],
    deps = [
        ":basics",
        ":bench",
        ":rig",
        "//tests/lab",
        "@system//:absl",
        "@system//:gtest_main",
        "@system//:protobuf",
    ],
)
