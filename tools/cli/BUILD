# flowtier, the command line.

load("//bazel:cc.bzl", "cc_binary")
load("//bazel:kernel_test.bzl", "kernel_test")

cc_binary(
    name = "flowtier",
    srcs = [
        "lab_program.cc",
        "lab_program.h",
        "main.cc",
        "settings.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        # do not sort
        "@system//:grpc_static",
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//tools/cli/base:parser",
        "//tools/cli/commands",
        "@system//:absl",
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
