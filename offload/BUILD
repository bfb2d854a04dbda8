cc_library(
    name = "tier",
    hdrs = [
        "port_state.h",
        "tier.h",
    ],
    visibility = [
        "//controller:__subpackages__",
        "//offload:__subpackages__",
    ],
    deps = [
        "//datapath:flow",
        "@system//:absl",
    ],
)
