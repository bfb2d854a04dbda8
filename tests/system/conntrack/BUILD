load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "TEST_COPTS", "WITH_SIMULATED_NIC", "guest", "kernel_test")

cc_library(
    name = "fixture",
    testonly = True,
    srcs = [
        "conversation.cc",
        "fixture.cc",
    ],
    hdrs = [
        "conversation.h",
        "fixture.h",
    ],
    copts = TEST_COPTS,
    visibility = ["//tests/releases:__pkg__"],
    deps = [
        "//tests/system/harness:fixture",
        "//tests/system/harness:traffic",
        "//tools/os",
        "@system//:absl",
    ],
)

# Only on the host: the scripts state a recent kernel's verdicts.
kernel_test(
    name = "verdicts_test",
    srcs = [
        "linux_tracker.cc",
        "linux_tracker.h",
        "random_script.cc",
        "random_script.h",
        "script.cc",
        "script.h",
        "verdicts_test.cc",
    ],
    copts = TEST_COPTS,
    deps = [
        ":fixture",
        "//tests/lab",
        "//tests/system/harness:fixture",
        "//tests/system/harness:traffic",
        "//tools/frames",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "conntrack_test",
    srcs = [
        "forgeries_test.cc",
        "limits_test.cc",
        "no_daemon_test.cc",
        "races_test.cc",
        "sockets.cc",
        "sockets.h",
        "sockets_test.cc",
        "stages_test.cc",
    ],
    copts = TEST_COPTS,
    data = ["//tests/upgrade:other_flowtierd"],
    guests = [guest(
        "6.1",
        quick = ["SocketsTest.NewConnectionsOpenWithNoDaemon/*"],
    )],
    deps = [
        ":fixture",
        "//datapath/base:status_macros",
        "//tests/lab",
        "//tests/system/harness:fixture",
        "//tests/system/harness:traffic",
        "//tools/os",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "offload_test",
    srcs = ["offload_test.cc"],
    copts = TEST_COPTS,
    guests = WITH_SIMULATED_NIC,
    host = False,
    deps = [
        ":fixture",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
