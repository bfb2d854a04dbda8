load("//bazel:kernel_test.bzl", "TEST_COPTS", "guest", "kernel_test")

kernel_test(
    name = "flower_test",
    srcs = [
        "hw_tier_test.cc",
        "lost_messages_test.cc",
        "netlink_faults.cc",
        "netlink_faults.h",
        "tc_tier_test.cc",
    ],
    copts = TEST_COPTS,
    guests = [
        guest(
            "6.12",
            nic = True,
            quick = [
                "ComparisonTest.RandomPipelines*/AllTiers*",
                "HwTierTest.NoSpace*",
                "HwTierTest.FlowMoves*",
                "HwTierTest.DeletingAPortOfASlowNic*",
                "HwTierTest.NewRuleGetsNone*",
                "TcTierTest.Co*",
                "TcTierTest.Rewrites*",
            ],
        ),
        guest(
            "6.1",
            nic = True,
        ),
    ],
    host = False,
    deps = [
        "//datapath/base:posix",
        "//tests/lab",
        "//tests/system/comparison:comparison_suite",
        "//tests/system/forwarding:rule_change_suite",
        "//tests/system/harness:fixture",
        "//tests/system/harness:flower_placements",
        "//tests/system/harness:traffic",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
