load("//bazel:cc.bzl", "cc_binary", "cc_library")

package(default_visibility = ["//controller/placement:__pkg__"])

cc_library(
    name = "simulation",
    testonly = True,
    srcs = [
        "contest.cc",
        "model.cc",
        "traffic.cc",
    ],
    hdrs = [
        "contest.h",
        "model.h",
        "traffic.h",
    ],
    deps = [
        "//controller/placement:policy",
        "@system//:absl",
    ],
)

cc_binary(
    name = "placement_benchmark",
    testonly = True,
    srcs = ["placement_benchmark.cc"],
    deps = [
        ":simulation",
        "@system//:absl",
        "@system//:cli11",
    ],
)
