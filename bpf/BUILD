load("//bazel:bpf.bzl", "bpf_skeleton")

cc_library(
    name = "layout",
    hdrs = ["layout.h"],
    visibility = [
        "//datapath:__subpackages__",
        "//offload:__subpackages__",
    ],
)

bpf_skeleton(
    name = "ft_switch",
    src = "switch.bpf.c",
    hdrs = glob(["*.h"]),
    visibility = ["//offload:__subpackages__"],
)
