load("//bazel:cc.bzl", "cc_library")

cc_library(
    name = "net",
    srcs = [
        "ethtool.cc",
        "firewall.cc",
        "host_policy.cc",
        "host_rule.cc",
        "ipsec.cc",
        "link_monitor.cc",
        "links.cc",
        "namespace_finder.cc",
        "netlink.cc",
        "routes.cc",
    ],
    hdrs = [
        "ethtool.h",
        "firewall.h",
        "host_policy.h",
        "host_rule.h",
        "ipsec.h",
        "link_monitor.h",
        "links.h",
        "namespace_finder.h",
        "netlink.h",
        "routes.h",
    ],
    visibility = [
        "//controller:__subpackages__",
        "//offload:__subpackages__",
        "//tests/fuzz:__pkg__",
        "//tools/cni:__pkg__",
        "//tools/doctor:__pkg__",
    ],
    deps = [
        "//datapath:posix",
        "//datapath:status_macros",
        "//offload:tier",
        "@system//:absl",
        "@system//:libbpf",
        "@system//:libnl",
    ],
)
