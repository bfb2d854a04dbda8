exports_files([".clang-tidy"])

filegroup(
    name = "manual",
    srcs = ["README.md"] + glob(["docs/*"]),
    visibility = ["//packaging:__pkg__"],
)
