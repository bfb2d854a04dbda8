load("//bazel:kernel_test.bzl", "TEST_COPTS", "guest", "kernel_test")

kernel_test(
    name = "api_test",
    srcs = [
        "packets_test.cc",
        "ports_test.cc",
        "startup_test.cc",
        "stock_client_test.cc",
        "watch_test.cc",
        "write_test.cc",
    ],
    copts = TEST_COPTS,
    guests = [guest("6.1")],
    deps = [
        "//tests/lab",
        "//tests/system/harness:calls",
        "//tests/system/harness:fixture",
        "@system//:absl",
        "@system//:grpc",
        "@system//:gtest_main",
    ],
)
