# The daemon's side of the connection table, and fragments. The tracker itself is in bpf/shared.

load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//controller:__subpackages__",
    "//datapath/state:__pkg__",
    "//datapath/translate:__pkg__",
])

cc_library(
    name = "conntrack",
    srcs = [
        "connection.cc",
        "connection_table.cc",
        "fragments.cc",
        "migration.cc",
    ],
    hdrs = [
        "connection.h",
        "connection_table.h",
        "fragments.h",
        "migration.h",
    ],
    deps = [
        "//bpf:shared",
        "//datapath/base:clock",
        "//datapath/base:mapped_file",
        "//datapath/base:mutex",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//datapath/model:changes",
        "//datapath/packet",
        "@system//:absl",
    ],
)

cc_test(
    name = "connection_table_test",
    size = "small",
    srcs = ["connection_table_test.cc"],
    deps = [
        ":conntrack",
        "//bpf:shared",
        "@system//:gtest_main",
    ],
)
