load("//bazel:cc.bzl", "cc_binary", "cc_library")
load("//bazel:kernel_test.bzl", "kernel_test")

cc_library(
    name = "commands",
    srcs = [
        "bench_command.cc",
        "bridge_commands.cc",
        "capture_command.cc",
        "doctor_command.cc",
        "flow_commands.cc",
        "hops_command.cc",
        "labels.h",
        "learned_commands.cc",
        "output.cc",
        "pcap_file.cc",
        "pcap_file.h",
        "port_commands.cc",
        "progress.cc",
        "progress.h",
        "resource_commands.cc",
        "rule_commands.cc",
        "state_commands.cc",
        "switch_commands.cc",
        "text.cc",
        "text.h",
        "top_command.cc",
        "tunnels.cc",
        "tunnels.h",
        "watch_command.cc",
    ],
    hdrs = [
        "bench_command.h",
        "commands.h",
        "context.h",
        "doctor_command.h",
        "hops_command.h",
        "output.h",
    ],
    deps = [
        "//datapath/base:clock",
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//datapath/text",
        "//datapath/text:rate_text",
        "//proto:codec",
        "//tests/lab",
        "//tools/bench",
        "//tools/bench:plan",
        "//tools/client",
        "//tools/doctor",
        "//tools/hops",
        "@system//:absl",
        "@system//:json",
        "@system//:protobuf",
    ],
)

cc_binary(
    name = "flowtier",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        ":commands",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//datapath/text",
        "//proto:version",
        "//tools/demo",
        "@system//:absl",
        "@system//:cli11",
    ],
)

kernel_test(
    name = "cli_test",
    srcs = ["cli_test.cc"],
    data = [
        ":flowtier",
        "//controller:flowtierd",
    ],
    # Nothing here depends on the kernel's version, and each command takes a second in the VM.
    deps = [
        "//proto:api",
        "//tests/lab",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)
