# The controller's benchmark: who waits for whom.

load("//bazel:cc.bzl", "cc_binary")

package(default_testonly = True)

cc_binary(
    name = "controller",
    srcs = [
        "delays.cc",
        "floods.cc",
        "flow_mods.cc",
        "main.cc",
        "measures.h",
        "ports.cc",
        "site.cc",
        "site.h",
        "small_calls.cc",
    ],
    data = [
        "//controller:flowtier-vswitchd",
        "//controller:flowtierd",
        "//tools/cli:flowtier",
    ],
    deps = [
        "//controller/frontend/openflow/codec",
        "//controller/frontend/stream",
        "//datapath/base:status_macros",
        "//datapath/text",
        "//proto:codec",
        "//tests/lab",
        "//tools/bench:basics",
        "//tools/client",
        "//tools/os",
        "@system//:absl",
        "@system//:cli11",
    ],
)
