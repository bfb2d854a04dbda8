# Sockets for the front ends that speak Open vSwitch's protocols.

load("//bazel:cc.bzl", "cc_library")

package(default_visibility = [
    "//controller/frontend:__subpackages__",
    "//controller/vswitchd:__pkg__",
    "//tests/fuzz:__pkg__",
    "//tools/bench/controller:__pkg__",
])

cc_library(
    name = "stream",
    srcs = [
        "endpoint.cc",
        "remote.cc",
        "stream.cc",
    ],
    hdrs = [
        "endpoint.h",
        "remote.h",
        "stream.h",
    ],
    deps = [
        "//datapath/base:clock",
        "//datapath/base:mutex",
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "@system//:absl",
        "@system//:openssl",
        "@system//:spdlog",
    ],
)

cc_library(
    name = "json_rpc",
    srcs = ["json_rpc.cc"],
    hdrs = ["json_rpc.h"],
    deps = [
        ":stream",
        "//datapath/base:status_macros",
        "@system//:absl",
        "@system//:json",
    ],
)
