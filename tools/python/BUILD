load("//bazel:kernel_test.bzl", "kernel_test")

filegroup(
    name = "sources",
    srcs = glob(["flowtier/*.py"]) + [
        "flowtier/py.typed",
        "install.sh",
        "pyproject.toml",
        "setup.py",
        "//proto:sources",
    ],
    visibility = ["//examples:__pkg__"],
)

kernel_test(
    name = "python_test",
    srcs = ["python_test.cc"],
    data = [
        "client_test.py",
        ":sources",
        "//controller:flowtierd",
        "//tools/cli:flowtier",
    ],
    deps = [
        "//tests/lab",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
