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
        "masquerade.cc",
        "masquerade.h",
        "network.cc",
        "network.h",
        "pending_removals.cc",
        "pending_removals.h",
        "plugin.cc",
        "plugin.h",
        "request.cc",
        "request.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        # do not sort
        "@system//:grpc_static_no_tls",
        "//datapath/base:mapped_file",
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//datapath/text",
        "//offload/netlink",
        "//proto:codec",
        "//proto:version",
        "//tools/client:no_tls",
        "//tools/os",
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
        "//datapath/text",
        "//proto:codec",
        "//tests/lab",
        "//tools/client",
        "@system//:absl",
        "@system//:gtest_main",
        "@system//:json",
    ],
)
