load("//bazel:kernel_test.bzl", "TEST_COPTS", "kernel_test")

kernel_test(
    name = "whole_test",
    srcs = [
        "packed_rules_test.cc",
        "whole_table_test.cc",
        "whole_tables.h",
    ],
    copts = TEST_COPTS,
    deps = [
        "//bpf:table_layout",
        "//tests/lab",
        "//tests/system/harness:bpf_placements",
        "//tests/system/harness:calls",
        "//tests/system/harness:fixture",
        "//tests/system/harness:kernel_maps",
        "//tests/system/harness:traffic",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
