load("//bazel:kernel_test.bzl", "guest", "kernel_test")

PROGRAMS = [
    "//controller:flowtierd",
    "//tools/cli:flowtier",
    "//tools/cni:flowtier",
    "//tools/lab:flowtier-lab",
    "//controller:flowtier-vswitchd",
    "//tools/cli:flowtier-tls",
]

genrule(
    name = "deb",
    testonly = True,  # As flowtier-lab is. The other programs are not, so they cannot link the lab.
    srcs = PROGRAMS + [
        "build.sh",
        "completion.bash",
        "flowtier-apply.service",
        "flowtier.service",
        "flowtierd.conf",
        "manual.sh",
        "ovs-vswitchd.conf",
        "postinst",
        "postrm",
        "prerm",
        "//:manual",
        "//examples:sources",
        "//proto:sources",
    ],
    outs = ["flowtier.deb"],
    cmd = "packaging/build.sh $@ " + " ".join(["$(location %s)" % name for name in PROGRAMS]),
)

kernel_test(
    name = "package_test",
    srcs = ["package_test.cc"],
    data = [":deb"],
    deps = [
        "//tests/lab",
        "@system//:absl",
        "@system//:gtest_main",
    ],
)

kernel_test(
    name = "service_test",
    srcs = ["service_test.cc"],
    data = [
        "service_test.sh",
        ":deb",
    ],
    guests = [guest(
        "6.12",
        nic = True,
    )],
    host = False,
    deps = [
        "//tools/os",
        "@system//:gtest_main",
    ],
)
