exports_files([
    ".clang-tidy",
    "docs/tiers.md",
])

filegroup(
    name = "manual",
    srcs = ["README.md"] + glob(["docs/*"]),
    visibility = ["//packaging:__pkg__"],
)
