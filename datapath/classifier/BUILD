load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//controller/whole:__pkg__",
    "//datapath/state:__pkg__",
    "//datapath/translate:__pkg__",
    "//offload:__subpackages__",
])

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
    deps = [
        "//datapath/base:prefetch",
        "//datapath/model",
        "@system//:absl",
    ],
)

cc_test(
    name = "classifier_test",
    size = "small",
    srcs = ["classifier_test.cc"],
    deps = [
        ":classifier",
        "//datapath/text",
        "//datapath/translate:test_pipeline",
        "@system//:gtest_main",
    ],
)
