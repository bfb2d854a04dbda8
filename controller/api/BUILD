cc_library(
    name = "api",
    srcs = [
        "decode.cc",
        "decode.h",
        "encode.cc",
        "encode.h",
        "server.cc",
        "service.cc",
        "service.h",
    ],
    hdrs = ["server.h"],
    visibility = ["//controller:__pkg__"],
    deps = [
        "//controller:switch",
        "//datapath:status_macros",
        "//proto:api",
        "//proto:codec",
        "//proto:version",
        "@system//:absl",
        "@system//:grpc",
    ],
)
