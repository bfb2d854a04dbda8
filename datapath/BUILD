package(default_visibility = [
    "//controller:__subpackages__",
    "//datapath:__subpackages__",
    "//offload:__subpackages__",
    "//proto:__pkg__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

cc_library(
    name = "status_macros",
    hdrs = ["status_macros.h"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "rule",
    srcs = [
        "field.cc",
        "match.cc",
        "rule.cc",
    ],
    hdrs = [
        "action.h",
        "field.h",
        "key.h",
        "match.h",
        "rule.h",
        "types.h",
    ],
    deps = [
        "//bpf:layout",
        "@system//:absl",
    ],
)

cc_library(
    name = "posix",
    hdrs = ["posix.h"],
    deps = ["@system//:absl"],
)

cc_library(
    name = "packet",
    srcs = [
        "edit.cc",
        "packet.cc",
    ],
    hdrs = [
        "edit.h",
        "packet.h",
    ],
    deps = [
        ":rule",
        "@system//:absl",
    ],
)

cc_library(
    name = "flow",
    srcs = [
        "mask_pool.cc",
        "translate.cc",
    ],
    hdrs = [
        "drop_reason.h",
        "flow.h",
        "ledger.h",
        "mask_pool.h",
        "pipeline.h",
        "translate.h",
    ],
    deps = [
        ":packet",
        ":rule",
        "//datapath/classifier",
        "@system//:absl",
    ],
)
