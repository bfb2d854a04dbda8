load("//bazel:cc.bzl", "cc_binary")

cc_binary(
    name = "flowtierd",
    visibility = ["//visibility:public"],
    deps = ["//controller/daemon:main"],
)

cc_binary(
    name = "flowtier-vswitchd",
    visibility = ["//visibility:public"],
    deps = ["//controller/vswitchd"],
)
