# OpenFlow's messages, to the model's values and back. Nothing here knows the switch.

load("//bazel:cc.bzl", "cc_library")

package(default_visibility = [
    "//controller/frontend:__subpackages__",
    "//tests/fuzz:__pkg__",
    "//tools/bench/controller:__pkg__",
])

cc_library(
    name = "codec",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//datapath/base:status_macros",
        "//datapath/base:wire",
        "//datapath/conntrack",
        "//datapath/model",
        "@system//:absl",
    ],
)
