load("//bazel:cc.bzl", "cc_library", "cc_test")
load("//bazel:proto.bzl", "cc_grpc_proto")

package(default_visibility = [
    "//controller:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

cc_grpc_proto(
    name = "api",
    srcs = glob(["flowtier/v1/*.proto"]),
    services = ["flowtier/v1/switch.proto"],
)

cc_grpc_proto(
    name = "health",
    srcs = ["grpc/health/v1/health.proto"],
    services = ["grpc/health/v1/health.proto"],
)

cc_library(
    name = "codec",
    srcs = [
        "codec_decode.cc",
        "codec_decode_actions.cc",
        "codec_encode.cc",
        "codec_parts.h",
        "codec_resources.cc",
        "codec_unknown.cc",
        "known_fields.cc",
    ],
    hdrs = [
        "codec.h",
        "known_fields.h",
    ],
    deps = [
        ":api",
        "//datapath/base:status_macros",
        "//datapath/model",
        "@system//:absl",
        "@system//:protobuf",
    ],
)

cc_test(
    name = "codec_test",
    size = "small",
    srcs = ["codec_test.cc"],
    deps = [
        ":codec",
        "//datapath/text",
        "//datapath/text:random_rule",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

cc_library(
    name = "version",
    hdrs = ["version.h"],
)

cc_library(
    name = "scratch",
    hdrs = ["scratch.h"],
    deps = ["@system//:protobuf"],
)

filegroup(
    name = "sources",
    srcs = glob(["flowtier/v1/*.proto"]) + ["version.h"],
    visibility = [
        "//packaging:__pkg__",
        "//tools/python:__pkg__",
    ],
)
