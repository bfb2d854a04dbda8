# The bodies of flowtier's commands. Each calls the daemon or the kernel, and prints the result.

load("//bazel:cc.bzl", "cc_library")

package(default_visibility = ["//tools/cli:__pkg__"])

cc_library(
    name = "commands",
    srcs = [
        "bridge_commands.cc",
        "capture_command.cc",
        "doctor_command.cc",
        "flow_commands.cc",
        "hops_command.cc",
        "labels.h",
        "learned_commands.cc",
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
        "commands.h",
        "context.h",
        "doctor_command.h",
        "hops_command.h",
    ],
    deps = [
        "//datapath/base:clock",
        "//datapath/base:mutex",
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//datapath/text",
        "//datapath/text:rate_text",
        "//proto:codec",
        "//tools/cli/base:global_flags",
        "//tools/cli/base:output",
        "//tools/client",
        "//tools/doctor",
        "//tools/hops",
        "//tools/os",
        "@system//:absl",
        "@system//:json",
        "@system//:protobuf",
    ],
)
