# Runs scenarios, takes the measurements, and formats the report.

load("//bazel:cc.bzl", "cc_library")

package(
    default_testonly = True,
    default_visibility = [
        "//tools/bench:__subpackages__",
        "//tools/lab:__pkg__",
    ],
)

cc_library(
    name = "runner",
    srcs = [
        "formats.cc",
        "html.cc",
        "measures.cc",
        "results.cc",
        "runner.cc",
        "usage.cc",
    ],
    hdrs = [
        "formats.h",
        "html.h",
        "measures.h",
        "results.h",
        "runner.h",
        "usage.h",
    ],
    deps = [
        "//datapath/base:status_macros",
        "//tests/lab",
        "//tools/bench:basics",
        "//tools/bench/plan",
        "//tools/bench/subjects",
        "//tools/os",
        "@system//:absl",
        "@system//:protobuf",
    ],
)
