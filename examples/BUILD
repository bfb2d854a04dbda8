load("//bazel:kernel_test.bzl", "kernel_test")

exports_files(
    glob(["*/*.txt"]),
    visibility = ["//tests/system:__subpackages__"],
)

filegroup(
    name = "sources",
    srcs = glob([
        "*/*.json",
        "*/*.md",
        "*/*.py",
        "*/*.sh",
        "*/*.txt",
    ]) + [
        "lib.sh",
        "probe.py",
    ],
    visibility = ["//packaging:__pkg__"],
)

kernel_test(
    name = "examples_test",
    srcs = ["examples_test.cc"],
    data = [
        ":sources",
        "//controller:flowtier-vswitchd",
        "//controller:flowtierd",
        "//tools/cli:flowtier",
        "//tools/python:sources",
    ],
    deps = [
        "//tools/os",
        "@system//:gtest_main",
    ],
)
