load("//bazel:kernel_test.bzl", "TEST_COPTS", "kernel_test")

kernel_test(
    name = "services_test",
    srcs = [
        "port_services_test.cc",
        "services_test.cc",
    ],
    copts = TEST_COPTS,
    data = ["//examples:security-groups/rules.txt"],
    deps = [
        "//tests/lab",
        "//tests/system/harness:bpf_placements",
        "//tests/system/harness:fixture",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
