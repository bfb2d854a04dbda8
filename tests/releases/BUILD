load("//bazel:kernel_test.bzl", "guest", "kernel_test")

# In a guest, whose kernel has every type of tunnel.
kernel_test(
    name = "releases_test",
    srcs = ["releases_test.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    data = glob(["*/*"]) + ["//tools/cli:flowtier"],
    guests = [guest(
        "6.12",
        quick = ["*.StateDirectory*"],
    )],
    host = False,
    deps = [
        "//tests/system:fixture",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
