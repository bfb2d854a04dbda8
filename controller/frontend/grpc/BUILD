load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//controller/daemon:__pkg__",
    "//tests:__subpackages__",
])

cc_library(
    name = "batcher",
    hdrs = ["batcher.h"],
    deps = [
        "//datapath/base:mutex",
        "@system//:absl",
    ],
)

cc_test(
    name = "batcher_test",
    size = "small",
    srcs = ["batcher_test.cc"],
    tags = ["threads"],
    deps = [
        ":batcher",
        "@system//:gtest_main",
    ],
)

cc_library(
    name = "decode",
    srcs = ["decode.cc"],
    hdrs = ["decode.h"],
    deps = [
        "//controller/config",
        "//controller/config:entity_codec",
        "//datapath/base:status_macros",
        "//datapath/base:two_stages",
        "//proto:api",
        "//proto:codec",
        "//proto:scratch",
        "@system//:absl",
    ],
)

cc_library(
    name = "quota",
    srcs = ["quota.cc"],
    hdrs = ["quota.h"],
    deps = [
        "//datapath/base:clock",
        "//datapath/base:mutex",
        "@system//:absl",
    ],
)

cc_test(
    name = "quota_test",
    size = "small",
    srcs = ["quota_test.cc"],
    deps = [
        ":quota",
        "@system//:gtest_main",
    ],
)

cc_library(
    name = "grpc",
    srcs = [
        "encode.cc",
        "encode.h",
        "errors.cc",
        "errors.h",
        "health.cc",
        "health.h",
        "server.cc",
        "service.cc",
        "stalls.cc",
        "stalls.h",
        "unary_writes.cc",
        "unary_writes.h",
    ],
    hdrs = [
        "server.h",
        "service.h",
    ],
    deps = [
        ":batcher",
        ":decode",
        ":quota",
        "//controller/config",
        "//controller/config:entity_codec",
        "//controller/frontend:continuation",
        "//controller/switch",
        "//controller/switch:dataplane",
        "//datapath/base:clock",
        "//datapath/base:mutex",
        "//datapath/base:status_macros",
        "//datapath/conntrack",
        "//offload/bpf",
        "//proto:api",
        "//proto:codec",
        "//proto:health",
        "//proto:scratch",
        "//proto:version",
        "@system//:absl",
        "@system//:grpc",
        "@system//:grpc_reflection",
        "@system//:protobuf",
    ],
)
