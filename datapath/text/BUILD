load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//controller:__subpackages__",
    "//datapath/afxdp:__pkg__",
    "//datapath/classifier:__pkg__",
    "//datapath/packet:__pkg__",
    "//datapath/translate:__pkg__",
    "//proto:__pkg__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

cc_library(
    name = "text",
    srcs = [
        "action_parser.cc",
        "action_parser.h",
        "ct_text.cc",
        "file_parser.cc",
        "format.cc",
        "learn_text.cc",
        "match_parser.cc",
        "match_parser.h",
        "monitoring_text.cc",
        "monitoring_text.h",
        "resource_text.cc",
        "rule_parser.cc",
        "slices.cc",
        "slices.h",
        "stateful.h",
        "values.cc",
        "vocabulary.cc",
        "vocabulary.h",
        "words.cc",
    ],
    hdrs = [
        "rule_text.h",
        "values.h",
        "words.h",
    ],
    deps = [
        "//datapath/base:status_macros",
        "//datapath/model",
        "@system//:absl",
    ],
)

cc_library(
    name = "random_rule",
    testonly = True,
    srcs = ["random_rule.cc"],
    hdrs = ["random_rule.h"],
    deps = ["//datapath/model"],
)

cc_test(
    name = "rule_text_test",
    size = "medium",
    srcs = ["rule_text_test.cc"],
    deps = [
        ":random_rule",
        ":text",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

cc_library(
    name = "rate_text",
    hdrs = ["rate_text.h"],
    deps = ["@system//:absl"],
)
