load("//bazel:cc.bzl", "cc_library", "cc_test")
load("//bazel:kernel_test.bzl", "guest", "kernel_test")

package(default_visibility = [
    "//controller:__subpackages__",
    "//offload/flower:__pkg__",
    "//offload/ports:__pkg__",
    "//tests:__subpackages__",
])

cc_library(
    name = "bpf",
    srcs = [
        "address_index.cc",
        "capture_ring.cc",
        "grace_periods.cc",
        "hooks.cc",
        "map_reference.cc",
        "old_tables.cc",
        "port_table.cc",
        "programs.cc",
        "step_store.cc",
        "steps.cc",
        "table.cc",
        "tiers.cc",
        "tunnel_table.cc",
        "whole_lines.cc",
        "whole_table.cc",
    ],
    hdrs = [
        "address_index.h",
        "capture_ring.h",
        "grace_periods.h",
        "hooks.h",
        "map_reference.h",
        "near_indices.h",
        "old_tables.h",
        "port_table.h",
        "programs.h",
        "shared_memory.h",
        "step_store.h",
        "steps.h",
        "table.h",
        "tiers.h",
        "tunnel_table.h",
        "whole_lines.h",
        "whole_table.h",
    ],
    deps = [
        "//bpf:ft_switch",
        "//bpf:layout",
        "//datapath/base:clock",
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//datapath/classifier",
        "//datapath/model",
        "//datapath/packet",
        "//datapath/translate",
        "//offload:tier",
        "//offload/netlink",
        "//offload/restart",
        "@system//:absl",
        "@system//:libbpf",
    ],
)

kernel_test(
    name = "programs_test",
    srcs = ["programs_test.cc"],
    guests = [guest(
        "6.1",
        quick = ["*"],
    )],
    deps = [
        ":bpf",
        "//datapath/translate",
        "//datapath/translate:test_pipeline",
        "//offload/netlink",
        "@system//:gtest_main",
        "@system//:libbpf",
    ],
)

cc_test(
    name = "near_indices_test",
    size = "small",
    srcs = [
        "near_indices.h",
        "near_indices_test.cc",
    ],
    deps = ["@system//:gtest_main"],
)
