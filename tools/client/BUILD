load("//bazel:cc.bzl", "cc_library")

package(default_visibility = [
    "//controller:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

# For a library that leaves the choice between the other two to its program.
cc_library(
    name = "base",
    srcs = [
        "address.cc",
        "address.h",
        "client.cc",
    ],
    hdrs = [
        "client.h",
        "stub.h",
        "tls.h",
    ],
    deps = [
        "//datapath/base:status_macros",
        "//proto:api",
        "//proto:scratch",
        "@system//:absl",
        "@system//:grpc",
    ],
)

cc_library(
    name = "client",
    srcs = ["tls.cc"],
    deps = [
        ":base",
        "//datapath/base:status_macros",
        "@system//:absl",
        "@system//:grpc",
    ],
    alwayslink = True,
)

cc_library(
    name = "no_tls",
    srcs = ["no_tls.cc"],
    deps = [":base"],
    alwayslink = True,
)
