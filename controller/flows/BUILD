# The cached flows: their revalidation, expiry and recovery after a restart.

load("//bazel:cc.bzl", "cc_library")

package(default_visibility = ["//controller/switch:__pkg__"])

cc_library(
    name = "flows",
    srcs = [
        "flow_table.cc",
        "recovery.cc",
    ],
    hdrs = [
        "flow_table.h",
        "recovery.h",
    ],
    deps = [
        "//controller/config",
        "//controller/placement",
        "//controller/placement:policy",
        "//controller/whole",
        "//datapath/afxdp:workers",
        "//datapath/base:prefetch",
        "//datapath/base:slab",
        "//datapath/state",
        "//datapath/translate",
        "//offload/bpf",
        "@system//:absl",
    ],
)
