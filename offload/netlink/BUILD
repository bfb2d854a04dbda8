load("//bazel:cc.bzl", "cc_library")

package(default_visibility = [
    "//controller:__subpackages__",
    "//offload/bpf:__pkg__",
    "//offload/flower:__pkg__",
    "//offload/ports:__pkg__",
    "//tests:__subpackages__",
    "//tools/cni:__pkg__",
    "//tools/doctor:__pkg__",
])

cc_library(
    name = "netlink",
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
        "qdiscs.cc",
        "route_monitor.cc",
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
        "qdiscs.h",
        "route_monitor.h",
        "routes.h",
    ],
    deps = [
        "//datapath/base:mutex",
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "//datapath/model",
        "//offload:tier",
        "@system//:absl",
        "@system//:libbpf",
        "@system//:libnl",
    ],
)
