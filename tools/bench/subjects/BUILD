# The switches that are measured: flowtier, Open vSwitch, and the baselines.

load("//bazel:cc.bzl", "cc_library")

package(
    default_testonly = True,
    default_visibility = ["//tools/bench:__subpackages__"],
)

cc_library(
    name = "subjects",
    srcs = [
        "afxdp_subject.cc",
        "bridge.cc",
        "bridge.h",
        "flowtier_subject.cc",
        "kernel_conntrack.cc",
        "kernel_conntrack.h",
        "kernel_subjects.cc",
        "linux_subjects.cc",
        "ovs_subject.cc",
        "pods.cc",
        "pods.h",
        "subject.cc",
    ],
    hdrs = ["subject.h"],
    deps = [
        "//datapath/base:status_macros",
        "//datapath/text",
        "//proto:codec",
        "//tests/lab",
        "//tests/lab:switch",
        "//tools/bench:basics",
        "//tools/bench/rig",
        "//tools/client",
        "//tools/os",
        "@system//:absl",
        "@system//:libxdp_sockets",
    ],
)
