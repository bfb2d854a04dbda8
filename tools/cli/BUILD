# flowtier, the command line.

load("//bazel:cc.bzl", "cc_binary", "cc_library")
load("//bazel:kernel_test.bzl", "kernel_test")

cc_library(
    name = "main",
    srcs = [
        "main.cc",
        "other_programs.cc",
        "other_programs.h",
        "settings.h",
    ],
    deps = [
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//tools/cli/base:parser",
        "//tools/cli/commands",
        "//tools/client:base",
        "@system//:absl",
    ],
    alwayslink = True,
)

cc_binary(
    name = "flowtier",
    data = [":flowtier-tls"],
    visibility = ["//visibility:public"],
    deps = [
        # do not sort
        "@system//:grpc_static_no_tls",
        ":main",
        "//tools/client:no_tls",
    ],
)

# The same with TLS, which flowtier runs when it needs that.
cc_binary(
    name = "flowtier-tls",
    visibility = ["//packaging:__pkg__"],
    deps = [
        # do not sort
        "@system//:grpc_static",
        ":main",
        "//tools/client",
    ],
)

kernel_test(
    name = "cli_test",
    srcs = [
        "cli_fixture.h",
        "cli_test.cc",
        "command_line_test.cc",
        "connection_commands_test.cc",
    ],
    data = [
        ":flowtier",
        "//controller:flowtierd",
        "//tools/lab:flowtier-lab",
    ],
    # Nothing here depends on the kernel's version, and each command takes a second in the VM.
    deps = [
        "//proto:api",
        "//tests/lab",
        "//tools/frames",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
