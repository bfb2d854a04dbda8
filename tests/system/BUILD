load("//bazel:cc.bzl", "cc_library")
load("//bazel:kernel_test.bzl", "WITH_SIMULATED_NIC", "guest", "kernel_test")

package(default_visibility = ["//tests:__subpackages__"])

# These tests spend their time waiting for the daemon, and compile in half the time unoptimised.
TEST_COPTS = [
    "-O0",
    "-U_FORTIFY_SOURCE",
]

cc_library(
    name = "traffic",
    testonly = True,
    srcs = [
        "must.cc",
        "traffic.cc",
    ],
    hdrs = [
        "dice.h",
        "must.h",
        "traffic.h",
    ],
    visibility = [
        "//controller:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//tools/frames",
        "//tools/lab",
        "@system//:absl",
        "@system//:gtest",
    ],
)

cc_library(
    name = "reference",
    testonly = True,
    srcs = [
        "conversations.cc",
        "open_vswitch.cc",
        "random_rule.cc",
        "random_rule.h",
        "scenario.cc",
    ],
    hdrs = [
        "conversations.h",
        "open_vswitch.h",
        "scenario.h",
    ],
    copts = TEST_COPTS,
    data = ["//examples:security-groups/rules.txt"],
    deps = [
        ":traffic",
        "//datapath:rule",
        "//tools/frames",
        "//tools/lab",
        "@system//:absl",
    ],
)

cc_library(
    name = "fixture",
    testonly = True,
    srcs = [
        "fixture.cc",
        "requests.cc",
        "simulated_nic.cc",
        "stack_listener.cc",
        "stream.cc",
        "testbed.cc",
        "wires.cc",
    ],
    hdrs = [
        "fixture.h",
        "hw_fixture.h",
        "load.h",
        "requests.h",
        "simulated_nic.h",
        "stack_listener.h",
        "stream.h",
        "suite_placements.h",
        "testbed.h",
        "wires.h",
    ],
    copts = TEST_COPTS,
    data = ["//controller:flowtierd"],
    deps = [
        ":traffic",
        "//datapath:rule",
        "//datapath/text",
        "//proto:api",
        "//proto:codec",
        "//tools/client",
        "//tools/frames",
        "//tools/lab",
        "@system//:absl",
        "@system//:gtest",
    ],
)

# Suites that run in whichever placements a program defines (suite_placements.h).
cc_library(
    name = "comparison_suite",
    testonly = True,
    srcs = ["comparison_test.cc"],
    copts = TEST_COPTS,
    deps = [
        ":fixture",
        ":reference",
        "@system//:absl",
    ],
    alwayslink = True,
)

cc_library(
    name = "connections_suite",
    testonly = True,
    srcs = ["connections_test.cc"],
    copts = TEST_COPTS,
    deps = [
        ":fixture",
        "@system//:absl",
    ],
    alwayslink = True,
)

cc_library(
    name = "rule_change_suite",
    testonly = True,
    srcs = ["rule_change_test.cc"],
    copts = TEST_COPTS,
    deps = [
        ":fixture",
        "@system//:absl",
    ],
    alwayslink = True,
)

cc_library(
    name = "tiering_suite",
    testonly = True,
    srcs = ["tiering_test.cc"],
    copts = TEST_COPTS,
    deps = [
        ":fixture",
        "//proto:codec",
        "@system//:absl",
    ],
    alwayslink = True,
)

cc_library(
    name = "restart_suite",
    testonly = True,
    srcs = ["restart_test.cc"],
    copts = TEST_COPTS,
    data = ["//tests/upgrade:other_flowtierd"],
    deps = [
        ":fixture",
        "//offload/bpf",
        "@system//:absl",
    ],
    alwayslink = True,
)

cc_library(
    name = "soak_suite",
    testonly = True,
    srcs = [
        "agent.cc",
        "agent.h",
        "soak_test.cc",
    ],
    copts = TEST_COPTS,
    deps = [
        ":fixture",
        ":kernel_maps",
        "@system//:absl",
    ],
    alwayslink = True,
)

cc_library(
    name = "kernel_maps",
    testonly = True,
    srcs = ["kernel_maps.cc"],
    hdrs = ["kernel_maps.h"],
    copts = TEST_COPTS,
    deps = [
        ":traffic",
        "//offload/bpf",
    ],
)

cc_library(
    name = "calls",
    testonly = True,
    srcs = ["calls.cc"],
    hdrs = ["calls.h"],
    copts = TEST_COPTS,
    deps = [
        ":fixture",
        "//datapath:status_macros",
        "//tools/client",
        "@system//:absl",
        "@system//:grpc",
    ],
)

cc_library(
    name = "bpf_placements",
    testonly = True,
    srcs = ["bpf_placements.cc"],
    copts = TEST_COPTS,
    deps = [":fixture"],
    alwayslink = True,
)

cc_library(
    name = "flower_placements",
    testonly = True,
    srcs = ["flower_placements.cc"],
    copts = TEST_COPTS,
    deps = [":fixture"],
    alwayslink = True,
)

kernel_test(
    name = "comparison_test",
    guests = [
        guest("6.1"),
        guest(
            "latest",
            long = [
                "*/Xdp",
                "*Random*/MixedHooks",
            ],
            wires = "igb,virtio,igb,virtio",
        ),
    ],
    deps = [
        ":bpf_placements",
        ":comparison_suite",
        "@system//:gtest_main",
    ],
)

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
        ":comparison_suite",
        ":fixture",
        ":flower_placements",
        ":rule_change_suite",
        "//datapath:posix",
        "//tools/lab",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

# One program, so that its tests share their daemons.
kernel_test(
    name = "forwarding_test",
    srcs = [
        "daemon_exit_test.cc",
        "devices_test.cc",
        "edits_test.cc",
        "ip_traffic_test.cc",
        "malformed_test.cc",
        "outputs_test.cc",
        "placement_test.cc",
        "tampering_test.cc",
        "tap.cc",
        "tap.h",
        "workers_test.cc",
    ],
    copts = TEST_COPTS,
    guests = [
        guest("6.1"),
        guest(
            "latest",
            long = [
                "EditTest.*/Xdp",
                "HostActionTest.*/Xdp",
                "RuleChangeTest.*/Xdp",
                "IpTrafficTest.XdpCarries*",
                "IpTrafficTest.UserAlone*",
                "IpTrafficTest.PortsWithDifferent*",
            ],
            wires = "igb,virtio",
        ),
    ],
    deps = [
        ":bpf_placements",
        ":fixture",
        ":rule_change_suite",
        ":traffic",
        "//datapath:status_macros",
        "//offload/bpf",
        "//tools/frames",
        "//tools/lab",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "services_test",
    srcs = ["services_test.cc"],
    copts = TEST_COPTS,
    data = ["//examples:security-groups/rules.txt"],
    deps = [
        ":bpf_placements",
        ":connections_suite",
        ":fixture",
        "//tools/lab",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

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
        ":calls",
        ":fixture",
        "//datapath:status_macros",
        "//tools/client",
        "//tools/lab",
        "@system//:absl",
        "@system//:grpc",
        "@system//:gtest_main",
    ],
)

# What the controller decides is the same on every kernel.
kernel_test(
    name = "tiering_test",
    srcs = [
        "ahead_test.cc",
        "explain_test.cc",
        "metrics_test.cc",
    ],
    copts = TEST_COPTS,
    deps = [
        ":bpf_placements",
        ":fixture",
        ":kernel_maps",
        ":tiering_suite",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "flower_tiering_test",
    srcs = [
        "flower_placement_test.cc",
        "tier_table_test.cc",
    ],
    copts = TEST_COPTS,
    data = ["//:docs/tiers.md"],
    guests = [guest(
        "6.12",
        nic = True,
    )],
    host = False,
    deps = [
        ":fixture",
        ":flower_placements",
        ":tiering_suite",
        ":tunnel_fixture",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "durability_test",
    srcs = [
        "access_test.cc",
        "durability_test.cc",
    ],
    copts = TEST_COPTS,
    data = ["//tools/cli:flowtier"],
    guests = [guest(
        "latest",
        long = ["RestartTest.*/Bpf"],
        wires = "igb,virtio",
    )],
    deps = [
        ":bpf_placements",
        ":calls",
        ":fixture",
        ":restart_suite",
        "//tools/lab",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

# Linux 6.1 replaces tc programs as filters, and 6.12 by tcx.
kernel_test(
    name = "flower_restart_test",
    guests = WITH_SIMULATED_NIC,
    host = False,
    deps = [
        ":connections_suite",
        ":flower_placements",
        ":restart_suite",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "soak_test",
    deps = [
        ":bpf_placements",
        ":soak_suite",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "flower_soak_test",
    guests = [guest(
        "6.12",
        nic = True,
    )],
    host = False,
    deps = [
        ":flower_placements",
        ":soak_suite",
        "@system//:gtest_main",
    ],
)

cc_library(
    name = "tunnel_fixture",
    testonly = True,
    srcs = ["tunnel_fixture.cc"],
    hdrs = ["tunnel_fixture.h"],
    copts = TEST_COPTS,
    deps = [
        ":fixture",
        "//tools/lab",
        "@system//:absl",
    ],
)

cc_library(
    name = "tunnels_suite",
    testonly = True,
    srcs = ["tunnels_test.cc"],
    copts = TEST_COPTS,
    deps = [
        ":fixture",
        ":tunnel_fixture",
        "//tools/lab",
        "@system//:absl",
    ],
    alwayslink = True,
)

cc_library(
    name = "capture_suite",
    testonly = True,
    srcs = [
        "capture.cc",
        "capture_test.cc",
    ],
    hdrs = ["capture.h"],
    copts = TEST_COPTS,
    deps = [
        ":fixture",
        ":tunnel_fixture",
        "//datapath/text",
        "//proto:codec",
        "@system//:absl",
    ],
    alwayslink = True,
)

kernel_test(
    name = "capture_test",
    srcs = ["capture_limits_test.cc"],
    copts = TEST_COPTS,
    data = ["//tools/cli:flowtier"],
    deps = [
        ":bpf_placements",
        ":capture_suite",
        "//tools/lab",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "flower_capture_test",
    srcs = ["hw_capture_test.cc"],
    copts = TEST_COPTS,
    guests = WITH_SIMULATED_NIC,
    host = False,
    deps = [
        ":capture_suite",
        ":fixture",
        ":flower_placements",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "edge_test",
    srcs = [
        "roster_test.cc",
        "tunnel_ports_test.cc",
        "underlay_test.cc",
        "whole_table_test.cc",
        "whole_tables.h",
    ],
    copts = TEST_COPTS,
    deps = [
        ":bpf_placements",
        ":calls",
        ":fixture",
        ":tunnel_fixture",
        ":tunnels_suite",
        "//offload/journal",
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
                "GeneveTest.*/TcBpf",
            ],
        ),
        guest(
            "6.1",
            nic = True,
            without = ["NetfilterLinkTest.*"],
        ),
    ],
    host = False,
    deps = [
        ":fixture",
        ":flower_placements",
        ":tunnel_fixture",
        ":tunnels_suite",
        "//tools/lab",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
