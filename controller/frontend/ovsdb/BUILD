# The OVSDB front end: rows become a plan, the plan is applied, and its outcome is reported.

load("//bazel:cc.bzl", "cc_library")

package(default_visibility = [
    "//controller/vswitchd:__pkg__",
    "//tests/fuzz:__pkg__",
])

cc_library(
    name = "ovsdb",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//controller/config",
        "//controller/frontend/openflow",
        "//controller/frontend/stream:json_rpc",
        "//controller/switch",
        "//datapath/base:clock",
        "//datapath/base:mapped_file",
        "//datapath/base:status_macros",
        "//datapath/text",
        "//proto:version",
        "@system//:absl",
        "@system//:spdlog",
    ],
)
