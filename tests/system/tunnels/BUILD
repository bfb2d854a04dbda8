load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "TEST_COPTS", "guest", "kernel_test")

cc_library(
    name = "tunnels_suite",
    testonly = True,
    srcs = ["tunnels_test.cc"],
    copts = TEST_COPTS,
    deps = [
        "//tests/lab",
        "//tests/system/harness:fixture",
        "//tests/system/harness:tunnel_fixture",
        "@system//:absl",
    ],
    alwayslink = True,
)

kernel_test(
    name = "tunnels_test",
    srcs = [
        "tc_decapsulation_test.cc",
        "tunnel_ports_test.cc",
        "underlay_test.cc",
    ],
    copts = TEST_COPTS,
    deps = [
        ":tunnels_suite",
        "//tests/lab",
        "//tests/system/harness:bpf_placements",
        "//tests/system/harness:tunnel_fixture",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "flower_tunnels_test",
    srcs = [
        "geneve_test.cc",
        "hw_tunnels_test.cc",
        "ipsec_test.cc",
        "netfilter_link_test.cc",
    ],
    copts = TEST_COPTS,
    guests = [
        guest(
            "6.12",
            nic = True,
            quick = [
                "HwTunnelsTest.FramesAndCounts*",
                "HwTunnelsTest.FirstPacketToARemote*",
                "GeneveTest.*",
            ],
        ),
        guest(
            "6.1",
            nic = True,
            without = ["NetfilterLinkTest.*"],
        ),
        guest(
            "latest",
            long = ["GeneveTest.*"],
        ),
    ],
    host = False,
    deps = [
        ":tunnels_suite",
        "//tests/lab",
        "//tests/system/harness:fixture",
        "//tests/system/harness:flower_placements",
        "//tests/system/harness:tunnel_fixture",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
