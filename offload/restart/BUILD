load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//controller:__subpackages__",
    "//offload:__pkg__",
    "//offload/bpf:__pkg__",
    "//offload/flower:__pkg__",
    "//tests:__subpackages__",
])

cc_library(
    name = "restart",
    srcs = [
        "flow_journal.cc",
        "tally.cc",
    ],
    hdrs = [
        "count_journal.h",
        "flow_journal.h",
        "tally.h",
    ],
    deps = [
        "//datapath/base:mapped_file",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//datapath/translate",
        "@system//:absl",
        "@system//:spdlog",
    ],
)

cc_test(
    name = "tally_test",
    size = "small",
    srcs = ["tally_test.cc"],
    deps = [
        ":restart",
        "@system//:gtest_main",
    ],
)
