# The module is built by `./dev vm --nic`, against the guest's kernel.

load("//bazel:kernel_test.bzl", "WITH_SIMULATED_NIC", "vm_tests")
load("//bazel:script_test.bzl", "script_test")

script_test(
    name = "nic_test",
    src = "nic_test.py",
    data = [
        "bench.py",
        "frames.py",
    ],
    tags = [
        "manual",
    ],
)

vm_tests(
    guests = WITH_SIMULATED_NIC,
    test = "nic_test",
)

filegroup(
    name = "module_sources",
    srcs = glob([
        "*.c",
        "*.h",
    ]) + [
        "Kbuild",
        "build.sh",
    ],
    visibility = ["//visibility:public"],
)

exports_files(["frames.py"])
