"""The body of `./dev test`: runs Bazel's tests, some again under sanitizers, and some in the VM.

Bazel counts test programs, and calls one that skipped every case a pass. So this counts the cases
in their XML reports instead. Run it from the repository root, with Bazel targets as arguments.
"""

import collections
import concurrent.futures
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

GUESTS_AT_ONCE = 2
SKIP_IS_FAILURE = os.environ.get("CI") == "true"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "flowtier")
PASSES = CACHE / "vm-passes"

# One run of a test in a guest. `options` are for tests/vm/run.
VmRun = collections.namedtuple("VmRun", "label kernel options arguments environment")


class Tally:
    """Counts test cases, and remembers those that did not pass."""

    def __init__(self) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self.lines: list[str] = []

    def add(self, outcome: str, description: str) -> None:
        if outcome == "skipped" and SKIP_IS_FAILURE:
            outcome, description = "failed", f"{description} (under CI a skip is a failure)"
        self.counts[outcome] += 1
        if outcome != "passed":
            self.lines.append(f"{outcome.upper()} {description}")

    def add_program(self, name: str, report: Path, succeeded: bool) -> None:
        """Counts the cases in an XML report. A program that died outside any case counts as one."""
        try:
            cases = list(ElementTree.parse(report).iter("testcase"))
        except (OSError, ElementTree.ParseError):
            self.add("failed", f"{name}: ended without a test report")
            return
        explained = False
        for case in cases:
            title = ".".join(filter(None, [case.get("classname"), case.get("name")]))
            if case.find("failure") is not None or case.find("error") is not None:
                self.add("failed", f"{name} {title}")
                explained = True
            elif case.get("result") in ("skipped", "suppressed"):
                # The first line of the message is the place of the GTEST_SKIP.
                reason = " ".join(case.findtext("skipped", "").splitlines()[1:])
                self.add("skipped", f"{name} {title}: {reason or 'no reason given'}")
            else:
                self.add("passed", title)
        if not succeeded and not explained:
            self.add("failed", f"{name}: did not exit cleanly")

    def show(self) -> None:
        for line in self.lines:
            print(line)
        print(", ".join(f"{self.counts[kind]} {kind}" for kind in ("passed", "failed", "skipped")))


def run_on_host(targets: list[str], scratch: Path, tally: Tally, sanitizer: str = "") -> set[str]:
    """Runs `bazel test`, and returns the labels of the targets that it could build."""
    events = scratch / f"events-{sanitizer}.json"
    command = ["bazel", "test"]
    if sanitizer:
        base = subprocess.check_output(["bazel", "info", "output_base"], text=True).strip()
        command = ["bazel", f"--output_base={base}-sanitizers", "--max_idle_secs=60", "test",
                   f"--config={sanitizer}"]
    command += ["--keep_going", "--test_summary=terse"]
    command += ["--test_tag_filters=-flower"]  # Built, but left to the VM.
    status = subprocess.call(command + [f"--build_event_json_file={events}", "--"] + targets)
    labels = set()
    for event in map(json.loads, events.read_text().splitlines() if events.exists() else []):
        if event.get("completed", {}).get("success") and "targetCompleted" in event["id"]:
            labels.add(event["id"]["targetCompleted"]["label"])
        if "testResult" not in event:
            continue
        label, result = event["id"]["testResult"]["label"], event["testResult"]
        outputs = {file["name"]: file["uri"] for file in result.get("testActionOutput", [])}
        report = urllib.parse.unquote(urllib.parse.urlparse(outputs.get("test.xml", "")).path)
        name = f"{label} ({sanitizer})" if sanitizer else label
        tally.add_program(name, Path(report), result.get("status") == "PASSED")
    tests_failed, no_tests = 3, 4  # Bazel's statuses when everything built.
    if status not in (0, no_tests) and not (status == tests_failed and tally.counts["failed"]):
        tally.add("failed", f"bazel test exited with status {status}; see its errors above")
    return labels


def run_under_sanitizers(targets: list[str], scratch: Path, tally: Tally) -> None:
    """Runs the unit tests and fuzzers under ASan and UBSan, and those of threads under TSan too."""
    wanted = f"tests(set({' '.join(targets)}))"
    threads = f"attr(tags, threads, {wanted})"
    units = f"kind(cc_test, {wanted}) - attr(tags, kernel, {wanted})"
    for sanitizer, query in (("asan", f"{units} + {threads}"), ("tsan", threads)):
        found = subprocess.run(["bazel", "query", "--noshow_progress", query], check=False,
                               text=True, stdout=subprocess.PIPE)
        if found.returncode != 0:
            tally.add("failed", f"cannot list the tests for {sanitizer}; see the errors above")
        elif found.stdout:
            run_on_host(found.stdout.split(), scratch, tally, sanitizer)


def vm_runs(labels: set[str]) -> Iterator[VmRun]:
    """Yields a VmRun for each kernel that each of these targets is to be tested on."""
    if not labels:
        return
    query = ["bazel", "query", "--output=xml", "--noshow_progress", " + ".join(sorted(labels))]
    for rule in ElementTree.fromstring(subprocess.check_output(query)).iter("rule"):
        def values(path: str, rule: ElementTree.Element = rule) -> list[str]:
            return [string.attrib["value"] for string in rule.findall(path)]

        tags = values("list[@name='tags']/string")
        if "flower" in tags:
            kernels = ["6.12"] if "one_kernel" in tags else ["6.12", "6.1"]
            options = ["--nic", "4:64"]
        elif "kernel" in tags and "host_only" not in tags:
            kernels, options = ["6.1"], []
        else:
            continue
        arguments = values("list[@name='args']/string")
        pairs = values("dict[@name='env']/pair/string")
        environment = dict(zip(pairs[::2], pairs[1::2], strict=True))
        for kernel in kernels:
            yield VmRun(rule.get("name"), kernel, options, arguments, environment)


def fingerprint(run: VmRun, runfiles: Path) -> str:
    """Names all that a run depends on: the test's files, the guest's, and the system's packages."""
    digest = hashlib.sha256(repr(run).encode())
    digest.update(repr(sorted(item for item in os.environ.items()
                              if item[0].startswith(("FLOWTIER", "GTEST_")))).encode())
    files = [Path("/var/lib/dpkg/status"), *CACHE.glob("*/boot/config-*")]
    for tree in (runfiles / "flowtier", Path("tests/vm"), Path("tests/nic")):
        files += tree.rglob("*")
    for file in sorted(filter(Path.is_file, files)):
        digest.update(file.name.encode() + file.read_bytes())
    return digest.hexdigest()


def run_in_vm(run: VmRun, scratch: Path) -> tuple[subprocess.CompletedProcess[str], Path, str]:
    """Runs a test in a guest of its own, set up as Bazel would set it up.

    Returns the finished process, the path of its report and how long it took. As Bazel does, it
    takes the report of an earlier pass if nothing has changed since.
    """
    path = run.label.lstrip("/").replace(":", "/")
    runfiles = Path("bazel-bin").resolve() / f"{path}.runfiles"
    earlier = PASSES / fingerprint(run, runfiles)
    if earlier.exists():
        return subprocess.CompletedProcess([], 0), earlier, "(cached)"
    share = Path(tempfile.mkdtemp(dir=scratch))
    environment = {
        "FLOWTIER_TEST_EMULATED": "1",
        "TEST_SRCDIR": runfiles,
        "TEST_TMPDIR": "/tmp",
        "TEST_WORKSPACE": "flowtier",
        "XML_OUTPUT_FILE": "/run/share/test.xml",
        **run.environment,
    }
    command = [os.path.abspath("tests/vm/run"), "--kernel", run.kernel, "--share", str(share)]
    command += run.options + ["--", "env"]
    command += [f"{key}={value}" for key, value in environment.items()]
    command += [f"./{path}"] + run.arguments
    start = time.monotonic()
    result = subprocess.run(command, cwd=runfiles / "flowtier", check=False, errors="replace",
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    report = share / "test.xml"
    if result.returncode == 0 and report.exists():
        PASSES.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(report, earlier)
    return result, report, f"in {time.monotonic() - start:.1f}s"


def run_in_vms(runs: Iterator[VmRun], scratch: Path, tally: Tally) -> None:
    """Runs a few guests at a time, and reports each as it ends."""
    pool = concurrent.futures.ThreadPoolExecutor(GUESTS_AT_ONCE)
    try:
        futures = {pool.submit(run_in_vm, run, scratch): run for run in runs}
        for future in concurrent.futures.as_completed(futures):
            name = f"{futures[future].label} (Linux {futures[future].kernel} VM)"
            result, report, took = future.result()
            succeeded = result.returncode == 0
            print(f"{name} {'PASSED' if succeeded else 'FAILED'} {took}", flush=True)
            if not succeeded:
                print(result.stdout, flush=True)
            tally.add_program(name, report, succeeded)
    finally:
        pool.shutdown(cancel_futures=True)  # An interrupt must not start the guests still waiting.


def main(targets: list[str]) -> int:
    tally = Tally()
    with tempfile.TemporaryDirectory(prefix="flowtier-test.") as directory:
        scratch = Path(directory)
        built = run_on_host(targets, scratch, tally)
        run_under_sanitizers(targets, scratch, tally)
        run_in_vms(vm_runs(built), scratch, tally)
    if not tally.counts:
        tally.add("failed", "no test was found")
    tally.show()
    return 1 if tally.counts["failed"] else 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
