load("//bazel:cc.bzl", "cc_binary")
load("//bazel:kernel_test.bzl", "kernel_test")

cc_binary(
    name = "flowtier",
    srcs = [
        "entities.cc",
        "entities.h",
        "ipam.cc",
        "ipam.h",
        "main.cc",
        "network.cc",
        "network.h",
        "plugin.cc",
        "plugin.h",
        "request.cc",
        "request.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//datapath:flow",
        "//datapath:mapped_file",
        "//datapath:posix",
        "//datapath:status_macros",
        "//datapath/text",
        "//offload/net",
        "//proto:codec",
        "//proto:version",
        "//tools/client",
        "//tools/lab",
        "@system//:absl",
        "@system//:json",
    ],
)

kernel_test(
    name = "cni_test",
    srcs = ["cni_test.cc"],
    data = [
        ":flowtier",
        "//controller:flowtierd",
    ],
    deps = [
        "//tools/client",
        "//tools/frames",
        "//tools/lab",
        "@system//:absl",
        "@system//:gtest_main",
        "@system//:json",
    ],
)
