# What flowtier and flowtier-lab share: parsing the command line, and printing.

load("//bazel:cc.bzl", "cc_library")

package(default_visibility = [
    "//tools/cli:__subpackages__",
    "//tools/lab:__pkg__",
])

cc_library(
    name = "global_flags",
    hdrs = ["global_flags.h"],
)

cc_library(
    name = "output",
    srcs = ["output.cc"],
    hdrs = ["output.h"],
    deps = [
        "//datapath/base:status_macros",
        "@system//:absl",
        "@system//:protobuf",
    ],
)

cc_library(
    name = "parser",
    hdrs = [
        "lab_commands.h",
        "parser.h",
    ],
    deps = [
        ":global_flags",
        ":output",
        "//datapath/text",
        "//proto:version",
        "//tools/client:base",
        "@system//:absl",
        "@system//:cli11",
    ],
)
