load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//controller:__subpackages__",
    "//datapath:__subpackages__",
    "//offload:__subpackages__",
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
        "resource_text.cc",
        "rule_parser.cc",
        "slices.cc",
        "slices.h",
        "stateful.h",
        "values.cc",
        "values.h",
        "vocabulary.cc",
        "vocabulary.h",
        "words.cc",
    ],
    hdrs = [
        "rule_text.h",
        "words.h",
    ],
    deps = [
        "//datapath:rule",
        "//datapath:status_macros",
        "@system//:absl",
    ],
)

cc_library(
    name = "random_rule",
    testonly = True,
    srcs = ["random_rule.cc"],
    hdrs = ["random_rule.h"],
    deps = ["//datapath:rule"],
)

cc_test(
    name = "rule_text_test",
    size = "small",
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
    visibility = [
        "//controller:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = ["@system//:absl"],
)
