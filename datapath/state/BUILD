load("//bazel:cc.bzl", "cc_library", "cc_test")

cc_library(
    name = "state",
    srcs = [
        "connection.cc",
        "connection_table.cc",
        "fragments.cc",
        "lessons.cc",
        "mac_table.cc",
        "nat.cc",
        "nat.h",
        "path_cache.cc",
        "state.cc",
    ],
    hdrs = [
        "changes.h",
        "connection.h",
        "connection_table.h",
        "fragments.h",
        "lessons.h",
        "mac_table.h",
        "path_cache.h",
        "state.h",
    ],
    visibility = [
        "//controller:__subpackages__",
        "//datapath:__subpackages__",
    ],
    deps = [
        "//datapath:mapped_file",
        "//datapath:packet",
        "//datapath:posix",
        "//datapath:rule",
        "//datapath:status_macros",
        "//datapath/classifier",
        "@system//:absl",
    ],
)

cc_test(
    name = "state_test",
    size = "small",
    srcs = ["state_test.cc"],
    tags = ["threads"],
    deps = [
        ":state",
        "@system//:gtest_main",
    ],
)
