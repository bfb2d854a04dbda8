load("//bazel:kernel_test.bzl", "TEST_COPTS", "guest", "kernel_test")

kernel_test(
    name = "controller_test",
    srcs = [
        "concurrency_test.cc",
        "floods_test.cc",
        "memory_test.cc",
        "moves_test.cc",
    ],
    copts = TEST_COPTS,
    guests = [guest(
        "6.1",
        long = [
            "FloodsTest.*",
            "MovesTest.*",
        ],
    )],
    deps = [
        "//tests/lab",
        "//tests/system/harness:fixture",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
