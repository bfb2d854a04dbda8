package(default_visibility = ["//controller:__subpackages__"])

cc_library(
    name = "store",
    srcs = [
        "database.cc",
        "store.cc",
    ],
    hdrs = [
        "database.h",
        "store.h",
    ],
    deps = [
        "//controller:config",
        "//controller:entity_codec",
        "//datapath:posix",
        "//datapath:status_macros",
        "//offload/journal",
        "//proto:codec",
        "@system//:absl",
        "@system//:sqlite",
    ],
)

cc_test(
    name = "store_test",
    size = "small",
    srcs = ["store_test.cc"],
    deps = [
        ":store",
        "//datapath/text",
        "//datapath/text:random_rule",
        "@system//:gtest_main",
    ],
)
