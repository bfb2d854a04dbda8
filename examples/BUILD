load("//bazel:kernel_test.bzl", "kernel_test")

exports_files(
    glob(["*/*.txt"]),
    visibility = ["//tests/system:__subpackages__"],
)

kernel_test(
    name = "examples_test",
    srcs = ["examples_test.cc"],
    data = glob([
        "*/*.json",
        "*/*.py",
        "*/*.sh",
        "*/*.txt",
    ]) + [
        "lib.sh",
        "probe.py",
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
