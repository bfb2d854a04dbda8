exports_files([
    ".clang-tidy",
    "docs/rules.md",
    "docs/tiers.md",
])

filegroup(
    name = "manual",
    srcs = [
        "CHANGELOG.md",
        "README.md",
    ] + glob(["docs/*"]),
    visibility = [
        "//packaging:__pkg__",
        "//tests/openvswitch:__pkg__",
        "//tests/operations:__pkg__",
    ],
)
