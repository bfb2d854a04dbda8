# Flags, the configuration file and main().

load("//bazel:cc.bzl", "cc_library")

package(default_visibility = [
    "//controller:__pkg__",
    "//tests:__subpackages__",
])

cc_library(
    name = "daemon",
    srcs = [
        "config_file.cc",
        "config_file.h",
        "flags.cc",
        "flags.h",
        "main.cc",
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
    alwayslink = True,
)
