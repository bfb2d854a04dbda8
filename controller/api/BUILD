cc_library(
    name = "decode",
    srcs = ["decode.cc"],
    hdrs = ["decode.h"],
    visibility = ["//tests/fuzz:__pkg__"],
    deps = [
        "//controller:config",
        "//controller:entity_codec",
        "//datapath:status_macros",
        "//proto:api",
        "//proto:codec",
        "@system//:absl",
    ],
)

cc_library(
    name = "api",
    srcs = [
        "encode.cc",
        "encode.h",
        "quota.h",
        "server.cc",
        "service.cc",
    ],
    hdrs = [
        "server.h",
        "service.h",
    ],
    visibility = ["//controller:__pkg__"],
    deps = [
        ":decode",
        "//controller:entity_codec",
        "//controller:switch",
        "//datapath:status_macros",
        "//proto:api",
        "//proto:codec",
        "//proto:version",
        "@system//:absl",
        "@system//:grpc",
    ],
)
