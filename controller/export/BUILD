# What becomes of sampled packets: IPFIX, sFlow and the list of top talkers.

load("//bazel:cc.bzl", "cc_library")

package(default_visibility = ["//controller/switch:__pkg__"])

cc_library(
    name = "export",
    srcs = [
        "collectors.cc",
        "ipfix.cc",
        "sample.cc",
        "sflow.cc",
        "talkers.cc",
    ],
    hdrs = [
        "collectors.h",
        "exporter.h",
        "ipfix.h",
        "sample.h",
        "sflow.h",
        "talkers.h",
    ],
    deps = [
        "//datapath/base:clock",
        "//datapath/base:posix",
        "//datapath/base:wire",
        "//datapath/model",
        "//datapath/packet",
        "@system//:absl",
    ],
)
