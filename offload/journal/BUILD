load("//bazel:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "journal",
    srcs = [
        "flow_journal.cc",
        "tally.cc",
    ],
    hdrs = [
        "count_journal.h",
        "flow_journal.h",
        "tally.h",
    ],
    visibility = [
        "//controller:__subpackages__",
        "//offload:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//datapath:flow",
        "//datapath:mapped_file",
        "//datapath:posix",
        "//datapath:status_macros",
        "@system//:absl",
        "@system//:spdlog",
    ],
)

cc_test(
    name = "tally_test",
    size = "small",
    srcs = ["tally_test.cc"],
    deps = [
        ":journal",
        "@system//:gtest_main",
    ],
)
