package(default_visibility = ["//visibility:public"])

exports_files(["run_test"])

filegroup(
    name = "guest_files",
    srcs = glob(["*"]) + ["//bazel:setup.sh"],
)
