load("//bazel:cc.bzl", "cc_library", "cc_test")
load("//bazel:fuzz_test.bzl", "fuzz_test")

cc_library(
    name = "target",
    testonly = True,
    srcs = ["target.cc"],
    hdrs = ["target.h"],
    deps = ["@system//:absl"],
    alwayslink = True,
)

cc_library(
    name = "rule_checks",
    testonly = True,
    srcs = ["rule_checks.cc"],
    hdrs = ["rule_checks.h"],
    deps = [
        ":target",
        "//datapath/model",
        "//datapath/text",
        "//datapath/translate:test_pipeline",
        "//proto:codec",
    ],
)

cc_library(
    name = "fake_netlink",
    testonly = True,
    srcs = ["fake_netlink.cc"],
    hdrs = ["fake_netlink.h"],
    copts = ["-U_FORTIFY_SOURCE"],
    deps = ["@system//:absl"],
    alwayslink = True,
)

fuzz_test(
    name = "frame_fuzzer",
    deps = [
        "//datapath/packet",
        "//datapath/translate:test_pipeline",
    ],
)

fuzz_test(
    name = "rule_text_fuzzer",
    deps = [
        ":rule_checks",
        "//datapath/text",
        "//datapath/text:random_rule",
        "//datapath/translate:test_pipeline",
        "@system//:absl",
    ],
)

fuzz_test(
    name = "api_fuzzer",
    deps = [
        ":rule_checks",
        "//controller/frontend/grpc:decode",
        "//datapath/text:random_rule",
        "//datapath/translate:test_pipeline",
        "//proto:api",
        "//proto:codec",
    ],
)

fuzz_test(
    name = "netlink_fuzzer",
    deps = [
        ":fake_netlink",
        "//offload/flower",
        "//offload/netlink",
    ],
)

cc_test(
    name = "netlink_findings_test",
    size = "small",
    srcs = ["netlink_findings_test.cc"],
    deps = [
        ":fake_netlink",
        "//datapath/base:posix",
        "//offload/flower",
        "//offload/netlink",
        "@system//:gtest_main",
    ],
)

fuzz_test(
    name = "openflow_fuzzer",
    deps = [
        "//controller/frontend/openflow/codec",
        "//datapath/text",
        "//datapath/text:random_rule",
        "//proto:codec",
    ],
)

fuzz_test(
    name = "ovsdb_fuzzer",
    deps = [
        "//controller/frontend/ovsdb",
        "@system//:absl",
    ],
)
