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
        "rule.cc",
    ],
    hdrs = [
        "action.h",
        "field.h",
        "key.h",
        "match.h",
        "rule.h",
        "types.h",
    ],
    deps = [
        "//bpf:layout",
        "@system//:absl",
    ],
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
    name = "packet",
    srcs = [
        "edit.cc",
        "packet.cc",
    ],
    hdrs = [
        "edit.h",
        "packet.h",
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
        "mask_pool.cc",
        "translate.cc",
    ],
    hdrs = [
        "drop_reason.h",
        "flow.h",
        "ledger.h",
        "mask_pool.h",
        "pipeline.h",
        "translate.h",
    ],
    deps = [
        ":packet",
        ":rule",
        "//datapath/classifier",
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
