load("//bazel:cc.bzl", "cc_library")

package(default_visibility = [
    "//controller:__subpackages__",
    "//offload:__pkg__",
    "//offload/bpf:__subpackages__",
    "//offload/flower:__pkg__",
    "//tests:__subpackages__",
])

cc_library(
    name = "restart",
    srcs = ["flow_journal.cc"],
    hdrs = [
        "count_note.h",
        "durable_counts.h",
        "flow_journal.h",
    ],
    deps = [
        "//datapath/base:mapped_file",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//datapath/translate",
        "@system//:absl",
        "@system//:spdlog",
    ],
)
