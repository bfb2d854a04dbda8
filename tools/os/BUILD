# What the tools need from Linux: child processes, files, signals, waiting and network namespaces.

load("//bazel:cc.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "os",
    srcs = [
        "interrupt.cc",
        "namespaces.cc",
        "posix.cc",
        "process.cc",
    ],
    hdrs = [
        "interrupt.h",
        "namespaces.h",
        "parked_thread.h",
        "posix.h",
        "process.h",
        "wait.h",
    ],
    deps = [
        "//datapath/base:posix",
        "//datapath/base:status_macros",
        "@system//:absl",
    ],
)
