# The module is built by `./dev vm --nic`, against the guest's kernel.

load(":script_test.bzl", "script_test")

script_test(
    name = "nic_test",
    src = "nic_test.py",
    data = [
        "bench.py",
        "frames.py",
    ],
    tags = [
        "flower",
        "kernel",
        "local",
    ],
)
