# The OpenFlow front end: connections, and what their messages mean for the switch.

load("//bazel:cc.bzl", "cc_library")

package(default_visibility = [
    "//controller/frontend:__subpackages__",
    "//controller/vswitchd:__pkg__",
    "//tests/fuzz:__pkg__",
])

cc_library(
    name = "openflow",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//controller/config",
        "//controller/frontend:continuation",
        "//controller/frontend/openflow/codec",
        "//controller/frontend/stream",
        "//controller/switch",
        "//datapath/base:clock",
        "//datapath/base:mutex",
        "//datapath/base:status_macros",
        "//proto:version",
        "@system//:absl",
        "@system//:spdlog",
    ],
)
