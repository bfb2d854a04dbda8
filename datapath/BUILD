load("//bazel:cc.bzl", "cc_binary", "cc_library", "cc_test")

package(default_visibility = [
    "//controller:__subpackages__",
    "//datapath:__subpackages__",
    "//offload:__subpackages__",
    "//proto:__pkg__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

cc_library(
    name = "status_macros",
    hdrs = ["status_macros.h"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "rule",
    srcs = [
        "field.cc",
        "match.cc",
        "resource.cc",
        "rule.cc",
        "tunnel.cc",
        "validate.cc",
    ],
    hdrs = [
        "action.h",
        "boxed.h",
        "drop_reason.h",
        "field.h",
        "key.h",
        "match.h",
        "resource.h",
        "rule.h",
        "tunnel.h",
        "types.h",
    ],
    deps = [
        ":status_macros",
        "//bpf:layout",
        "@system//:absl",
    ],
)

cc_library(
    name = "clock",
    hdrs = ["clock.h"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "prefetch",
    hdrs = ["prefetch.h"],
)

cc_library(
    name = "posix",
    hdrs = ["posix.h"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "mapped_file",
    srcs = ["mapped_file.cc"],
    hdrs = ["mapped_file.h"],
    deps = [
        ":posix",
        ":status_macros",
        "@system//:absl",
        "@system//:spdlog",
    ],
)

cc_library(
    name = "packet",
    srcs = [
        "edit.cc",
        "packet.cc",
        "too_big.cc",
    ],
    hdrs = [
        "edit.h",
        "packet.h",
        "too_big.h",
    ],
    deps = [
        ":rule",
        "@system//:absl",
    ],
)

cc_library(
    name = "flow",
    srcs = [
        "flow.cc",
        "group.cc",
        "mask_pool.cc",
        "translate.cc",
        "translation/draft.cc",
        "translation/draft.h",
        "translation/groups.cc",
        "translation/icmp.cc",
        "translation/icmp.h",
        "translation/learning.cc",
        "translation/normal.cc",
        "translation/tracking.cc",
        "translation/translator.cc",
        "translation/translator.h",
        "translation/tunnels.cc",
    ],
    hdrs = [
        "flow.h",
        "group.h",
        "ledger.h",
        "mask_pool.h",
        "pipeline.h",
        "translate.h",
    ],
    deps = [
        ":mapped_file",
        ":packet",
        ":rule",
        "//datapath/classifier",
        "//datapath/state",
        "@system//:absl",
    ],
)

cc_library(
    name = "test_pipeline",
    testonly = True,
    srcs = ["test_pipeline.cc"],
    hdrs = ["test_pipeline.h"],
    deps = [
        ":flow",
        "//datapath/state",
        "//datapath/text",
        "//tools/frames",
        "@system//:absl",
    ],
)

cc_binary(
    name = "datapath_benchmark",
    testonly = True,
    srcs = ["datapath_benchmark.cc"],
    deps = [
        ":test_pipeline",
        "//datapath/user:forwarder",
        "@system//:benchmark",
    ],
)

cc_test(
    name = "packet_test",
    size = "small",
    srcs = ["packet_test.cc"],
    deps = [
        ":packet",
        ":test_pipeline",
        "//datapath/text",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

cc_test(
    name = "translate_test",
    size = "small",
    srcs = ["translate_test.cc"],
    deps = [
        ":flow",
        ":test_pipeline",
        "//datapath/text",
        "@system//:gtest_main",
    ],
)
