# flowtier-vswitchd under Open vSwitch's own tools, OVN and other controllers.

load("//bazel:kernel_test.bzl", "guest", "vm_tests")
load("//bazel:script_test.bzl", "script_test")

DATA = glob(
    ["*.py"],
    exclude = ["*_test.py"],
) + [
    "//:manual",
    "//controller:flowtier-vswitchd",
    "//tests/nic:frames.py",
    "//tools/cli:flowtier",
]

TAGS = [
    "kernel",
    "local",
]

[
    script_test(
        name = name + "_test",
        size = "large",
        src = name + "_test.py",
        data = DATA,
        tags = TAGS,
    )
    for name in [
        "controllers",
        "openflow",
        "vswitchd",
    ]
]

# Only a guest's kernel is sure to have Geneve.
script_test(
    name = "ovn_test",
    size = "large",
    src = "ovn_test.py",
    cases = "Vxlan.*",
    data = DATA,
    tags = TAGS + ["cpu:2"],
)

vm_tests(
    guests = [guest(
        "6.12",
        long = ["Geneve.*"],
    )],
    test = "ovn_test",
)

script_test(
    name = "suite_test",
    size = "enormous",
    src = "suite_test.py",
    data = DATA,
    tags = TAGS + [
        "cpu:2",
        "slow",
    ],
)

exports_files([
    "collector.py",
    "lab.py",
])

# Only a guest's kernel is sure to have bonds.
script_test(
    name = "features_test",
    size = "large",
    src = "features_test.py",
    cases = "*-Bonds.*",
    data = DATA,
    tags = TAGS,
)

vm_tests(
    guests = [guest(
        "6.12",
        long = ["Bonds.*"],
    )],
    test = "features_test",
)
