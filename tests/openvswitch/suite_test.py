"""Runs Open vSwitch's own system suite, unchanged, and holds the manual to its results."""

import concurrent.futures
import os
import pathlib
import re
import subprocess
import tempfile

import lab

# Each run has a network and namespaces' names of its own.
ISOLATION = (
    'mount -t tmpfs none /run && mount -t sysfs none /sys && ip link set lo up && exec bash "$@"'
)


def run_in_turn(numbers, daemon):
    """Returns those that pass."""
    netcat = lab.installed("nc.openbsd")
    tests = netcat.parents[1] / "openvswitch/tests"
    with tempfile.TemporaryDirectory() as name:
        directory = pathlib.Path(name)
        (directory / "nc").symlink_to(netcat)
        (directory / "ovs-vswitchd").symlink_to(daemon)
        (directory / "atconfig").write_text(
            f"at_testdir=tests abs_builddir={name} abs_top_builddir={name} at_srcdir={tests} "
            f"abs_srcdir={tests} "
            f"at_top_srcdir={tests.parent} abs_top_srcdir={tests.parent} SHELL=/bin/bash\n"
        )
        values = {"PYTHON3": "/usr/bin/python3", "EGREP": "grep -E", "CFLAGS": ""}
        (directory / "atlocal").write_text(
            re.sub(
                r"@(\w+)@",
                lambda match: values.get(match[1], "yes"),
                (tests / "atlocal.in").read_text(),
            )
        )
        path = f"{name}:{lab.installed('ovs-vsctl').parent}:{os.environ['PATH']}"
        output = subprocess.run(
            [
                "unshare",
                "--net",
                "--mount",
                "sh",
                "-c",
                ISOLATION,
                "-",
                tests / "system-userspace-testsuite",
                *map(str, numbers),
            ],
            cwd=name,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
            check=False,
        ).stdout
        return {int(number) for number in re.findall(r"(?m)^ *(\d+): .* ok$", output)}


def run(numbers, daemon):
    halves = [half for half in (numbers[::2], numbers[1::2]) if half]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return set().union(*pool.map(lambda half: run_in_turn(half, daemon), halves))


class Suite(lab.Case):
    def test_all_pass_but_those_in_the_manual(self):
        excused = set()
        for tests, _ in lab.manual_rows("Open vSwitch's own tests"):
            for first, last in re.findall(r"(\d+)(?: to (\d+))?", tests):
                excused |= set(range(int(first), int(last or first) + 1))
        everything = range(1, 171)
        passed = run(everything, lab.FLOWTIER)
        print(len(passed), "have passed:", sorted(passed), flush=True)
        self.assertGreaterEqual(len(passed), 70)
        self.assertEqual(passed & excused, set())
        # The rest need what this kernel or machine lacks.
        self.assertEqual(
            run(sorted(set(everything) - passed - excused), lab.installed(lab.STOCK)), set()
        )


if __name__ == "__main__":
    lab.main()
