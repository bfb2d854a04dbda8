load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//controller/switch:__pkg__"])

cc_library(
    name = "store",
    srcs = [
        "database.cc",
        "draft.cc",
        "store.cc",
        "write_backlog.cc",
    ],
    hdrs = [
        "database.h",
        "draft.h",
        "store.h",
        "write_backlog.h",
    ],
    deps = [
        "//controller/config",
        "//controller/config:entity_codec",
        "//datapath/base:fair_mutex",
        "//datapath/base:mapped_file",
        "//datapath/base:posix",
        "//datapath/base:prefetch",
        "//datapath/base:status_macros",
        "//datapath/base:two_stages",
        "//proto:codec",
        "//proto:scratch",
        "@system//:absl",
        "@system//:sqlite",
    ],
)

cc_test(
    name = "store_test",
    size = "small",
    srcs = ["store_test.cc"],
    deps = [
        ":store",
        "//datapath/text",
        "//datapath/text:random_rule",
        "@system//:gtest_main",
    ],
)

cc_test(
    name = "write_backlog_test",
    size = "small",
    srcs = ["write_backlog_test.cc"],
    deps = [
        ":store",
        "//datapath/text",
        "@system//:gtest_main",
    ],
)

cc_test(
    name = "power_loss_test",
    size = "small",
    srcs = ["power_loss_test.cc"],
    deps = [
        ":store",
        "@system//:gtest_main",
    ],
)
