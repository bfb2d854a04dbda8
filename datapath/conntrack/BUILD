# The connection tracker, with NAT and fragments.

load("//bazel:cc.bzl", "cc_library")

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
        "nat.cc",
        "nat.h",
    ],
    hdrs = [
        "connection.h",
        "connection_table.h",
        "fragments.h",
    ],
    deps = [
        "//datapath/base:mapped_file",
        "//datapath/base:mutex",
        "//datapath/model",
        "//datapath/model:changes",
        "//datapath/packet",
        "@system//:absl",
    ],
)
