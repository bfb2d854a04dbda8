load("//bazel:bpf.bzl", "bpf_skeleton")
load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "guest", "kernel_test")

bpf_skeleton(
    name = "ft_hops",
    src = "hops.bpf.c",
    hdrs = [
        "layout.h",
        "packet_reader.h",
        "//bpf:kernel_types.h",
        "//bpf:layout.h",
    ],
)

cc_library(
    name = "hops",
    srcs = [
        "journeys.cc",
        "narrator.cc",
        "switch_view.cc",
        "tracer.cc",
    ],
    hdrs = [
        "journeys.h",
        "layout.h",
        "narrator.h",
        "switch_view.h",
        "tracer.h",
    ],
    visibility = ["//tools/cli/commands:__pkg__"],
    deps = [
        ":ft_hops",
        "//bpf:layout",
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//proto:codec",
        "//tools/client:base",
        "//tools/os",
        "@system//:absl",
        "@system//:libbpf",
    ],
)

# It traces every namespace of the machine, and so would see other tests' packets.
kernel_test(
    name = "hops_test",
    srcs = ["hops_test.cc"],
    data = [
        "//controller:flowtierd",
        "//tools/cli:flowtier",
    ],
    guests = [guest(
        "6.1",
        quick = ["HopsTest.DelayShows*"],
    )],
    tags = ["exclusive"],
    deps = [
        "//tests/lab",
        "@system//:absl",
        "@system//:gtest_main",
        "@system//:json",
    ],
)
