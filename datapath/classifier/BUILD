load("//bazel:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "classifier",
    srcs = [
        "classifier.cc",
        "prefix_trie.cc",
    ],
    hdrs = [
        "classifier.h",
        "cow.h",
        "prefix_trie.h",
    ],
    visibility = [
        "//controller:__subpackages__",
        "//datapath:__subpackages__",
        "//offload/bpf:__pkg__",
    ],
    deps = [
        "//datapath:rule",
        "@system//:absl",
    ],
)

cc_test(
    name = "classifier_test",
    size = "small",
    srcs = ["classifier_test.cc"],
    deps = [
        ":classifier",
        "//datapath:test_pipeline",
        "//datapath/text",
        "@system//:gtest_main",
    ],
)
