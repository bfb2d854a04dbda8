# Collects counters, and keeps them exact.

load("//bazel:cc.bzl", "cc_library", "cc_test")

package(default_visibility = [
    "//controller/switch:__pkg__",
    "//controller/whole:__pkg__",
])

cc_library(
    name = "stats",
    srcs = [
        "count_journal.cc",
        "map_counters.cc",
        "persistent_counters.cc",
        "recovered_counts.cc",
        "statistics.cc",
    ],
    hdrs = [
        "count_journal.h",
        "map_counters.h",
        "persistent_counters.h",
        "recovered_counts.h",
        "statistics.h",
    ],
    deps = [
        "//controller/config",
        "//datapath/afxdp:workers",
        "//datapath/base:mapped_file",
        "//datapath/base:mutex",
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//datapath/translate",
        "//offload:tier_traits",
        "//offload/bpf",
        "//offload/restart",
        "@system//:absl",
    ],
)

cc_test(
    name = "stats_test",
    size = "small",
    srcs = [
        "persistent_counters_test.cc",
        "statistics_test.cc",
    ],
    deps = [
        ":stats",
        "//datapath/translate:test_pipeline",
        "//offload/restart",
        "@system//:gtest_main",
    ],
)
