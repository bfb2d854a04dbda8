cc_library(
    name = "ports",
    srcs = [
        "device.cc",
        "inspector.cc",
        "journal.cc",
        "ports.cc",
        "punt_device.cc",
    ],
    hdrs = [
        "device.h",
        "inspector.h",
        "journal.h",
        "ports.h",
        "punt_device.h",
    ],
    visibility = [
        "//controller:__subpackages__",
        "//offload:__subpackages__",
    ],
    deps = [
        "//bpf:layout",
        "//datapath:status_macros",
        "//datapath/user:workers",
        "//offload:tier",
        "//offload/bpf",
        "//offload/flower",
        "//offload/journal",
        "//offload/net",
        "@system//:absl",
        "@system//:spdlog",
    ],
)
