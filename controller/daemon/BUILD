# The daemon's process, its flags and configuration file, and flowtierd's main().

load("//bazel:cc.bzl", "cc_library")

package(default_visibility = [
    "//controller:__pkg__",
    "//controller/vswitchd:__pkg__",
    "//tests:__subpackages__",
])

cc_library(
    name = "daemon",
    srcs = [
        "config_file.cc",
        "config_file.h",
        "daemon.cc",
        "flags.cc",
    ],
    hdrs = [
        "daemon.h",
        "flags.h",
    ],
    deps = [
        "//controller/frontend/grpc",
        "//controller/frontend/prometheus",
        "//controller/switch:dataplane",
        "//datapath/base:status_macros",
        "//datapath/text",
        "//proto:version",
        "@system//:absl",
        "@system//:cli11",
        "@system//:spdlog",
        "@system//:systemd",
    ],
)

cc_library(
    name = "main",
    srcs = ["main.cc"],
    deps = [
        ":daemon",
        "@system//:spdlog",
    ],
    alwayslink = True,
)
