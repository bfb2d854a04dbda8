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
        "//datapath:test_pipeline",
        "//datapath/text",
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
    deps = ["//datapath:test_pipeline"],
)

fuzz_test(
    name = "rule_text_fuzzer",
    deps = [
        ":rule_checks",
        "//datapath:test_pipeline",
        "//datapath/text",
        "//datapath/text:random_rule",
    ],
)

fuzz_test(
    name = "api_fuzzer",
    deps = [
        ":rule_checks",
        "//controller/api:decode",
        "//datapath:test_pipeline",
        "//datapath/text:random_rule",
        "//proto:api",
        "//proto:codec",
    ],
)

fuzz_test(
    name = "netlink_fuzzer",
    deps = [
        ":fake_netlink",
        "//offload/flower",
        "//offload/net",
    ],
)

cc_test(
    name = "netlink_findings_test",
    size = "small",
    srcs = ["netlink_findings_test.cc"],
    deps = [
        ":fake_netlink",
        "//datapath:posix",
        "//offload/flower",
        "//offload/net",
        "@system//:gtest_main",
    ],
)
