cc_library(
    name = "api",
    srcs = [
        "decode.cc",
        "decode.h",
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
