load("//bazel:kernel_test.bzl", "TEST_COPTS", "guest", "kernel_test")

# In a guest, whose kernel has every type of tunnel.
kernel_test(
    name = "releases_test",
    srcs = ["releases_test.cc"],
    copts = TEST_COPTS,
    data = glob(["*/*"]) + ["//tools/cli:flowtier"],
    guests = [guest(
        "6.12",
        quick = ["*.StateDirectory*"],
    )],
    host = False,
    deps = [
        "//datapath/base:mapped_file",
        "//datapath/base:status_macros",
        "//tests/system/conntrack:fixture",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
