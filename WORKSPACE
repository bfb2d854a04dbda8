workspace(name = "flowtier")

load("//bazel:stubs.bzl", "stub_repositories")
load("//bazel:system.bzl", "system_repository")

stub_repositories()

system_repository(name = "system")
