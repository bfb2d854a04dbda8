load("//bazel:cc.bzl", "cc_library")

package(default_visibility = [
    "//controller:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

cc_library(
    name = "client",
    srcs = [
        "address.cc",
        "address.h",
        "client.cc",
    ],
    hdrs = [
        "client.h",
        "stub.h",
    ],
    deps = [
        "//datapath/base:status_macros",
        "//proto:api",
        "//proto:scratch",
        "@system//:absl",
        "@system//:grpc",
    ],
)
