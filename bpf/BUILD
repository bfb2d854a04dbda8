cc_library(
    name = "layout",
    hdrs = ["layout.h"],
    visibility = [
        "//datapath:__subpackages__",
        "//offload:__subpackages__",
    ],
)
