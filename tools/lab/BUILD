# flowtier-lab, the program that `flowtier bench` and `flowtier demo` run.

load("//bazel:cc.bzl", "cc_binary")

package(default_testonly = True)

cc_binary(
    name = "flowtier-lab",
    srcs = [
        "bench_command.cc",
        "bench_command.h",
        "main.cc",
    ],
    visibility = [
        "//packaging:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//datapath/base:status_macros",
        "//tools/bench/plan",
        "//tools/bench/runner",
        "//tools/cli/base:output",
        "//tools/cli/base:parser",
        "//tools/demo",
        "//tools/os",
        "@system//:absl",
    ],
)
