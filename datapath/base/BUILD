# General helpers, which know nothing of switches.

load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "status_macros",
    hdrs = ["status_macros.h"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "clock",
    hdrs = ["clock.h"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "mutex",
    hdrs = ["mutex.h"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "fair_mutex",
    hdrs = ["fair_mutex.h"],
    deps = [
        ":mutex",
        "@system//:absl",
    ],
)

cc_test(
    name = "fair_mutex_test",
    size = "small",
    srcs = ["fair_mutex_test.cc"],
    tags = ["threads"],
    deps = [
        ":fair_mutex",
        "@system//:gtest_main",
    ],
)

cc_library(
    name = "memory_limits",
    srcs = ["memory_limits.cc"],
    hdrs = ["memory_limits.h"],
    deps = [
        ":posix",
        "@system//:absl",
    ],
)

cc_test(
    name = "memory_limits_test",
    size = "small",
    srcs = ["memory_limits_test.cc"],
    deps = [
        ":memory_limits",
        "@system//:gtest_main",
    ],
)

cc_library(
    name = "prefetch",
    hdrs = ["prefetch.h"],
)

cc_library(
    name = "posix",
    hdrs = ["posix.h"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "mapped_file",
    srcs = ["mapped_file.cc"],
    hdrs = ["mapped_file.h"],
    deps = [
        ":posix",
        ":status_macros",
        "@system//:absl",
        "@system//:spdlog",
    ],
)

cc_library(
    name = "boxed",
    hdrs = ["boxed.h"],
)

cc_library(
    name = "recent",
    hdrs = ["recent.h"],
)

cc_library(
    name = "slab",
    hdrs = ["slab.h"],
)

cc_test(
    name = "slab_test",
    size = "small",
    srcs = ["slab_test.cc"],
    deps = [
        ":slab",
        "@system//:gtest_main",
    ],
)

cc_library(
    name = "two_stages",
    hdrs = ["two_stages.h"],
    deps = [
        ":mutex",
        "@system//:absl",
    ],
)

cc_test(
    name = "two_stages_test",
    size = "small",
    srcs = ["two_stages_test.cc"],
    tags = ["threads"],
    deps = [
        ":two_stages",
        "@system//:gtest_main",
    ],
)

cc_library(
    name = "wire",
    hdrs = ["wire.h"],
    deps = ["@system//:absl"],
)
