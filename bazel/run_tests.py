"""The body of `./dev test`: runs Bazel's tests, and some again under sanitizers.

Bazel counts test programs, and calls one that skipped every case a pass. So this counts the cases
in their XML reports instead. Run it from the repository root: run_tests.py [--all] [TARGETS]
"""

import argparse
import collections
import json
import os
import subprocess
import sys
import tempfile
import textwrap
import urllib.parse
from pathlib import Path
from xml.etree import ElementTree

SKIP_IS_FAILURE = os.environ.get("CI") == "true"
MESSAGE_LENGTH = 1000  # Of a failure, in the summary. The test's log has the rest.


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
            if failures := [*case.iter("failure"), *case.iter("error")]:
                message = (failures[0].text or "")[:MESSAGE_LENGTH]
                self.add("failed", f"{name} {title}\n{textwrap.indent(message, '    ')}")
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


def run_bazel(targets: list[str], tally: Tally, everything: bool, sanitizer: str = "") -> None:
    """Runs `bazel test`, and counts its cases."""
    command = ["bazel", "test"]
    if sanitizer:
        base = subprocess.check_output(["bazel", "info", "output_base"], text=True).strip()
        command = ["bazel", f"--output_base={base}-sanitizers", "--max_idle_secs=60", "test",
                   f"--config={sanitizer}"]
    # Sizes and timeouts count as tags too, so "-long" would leave out every large test.
    command += ["--keep_going"] + ([] if everything else ["--test_tag_filters=-slow"])
    with tempfile.NamedTemporaryFile(prefix="flowtier-test.") as log:
        status = subprocess.call([*command, f"--build_event_json_file={log.name}", "--", *targets])
        events = [json.loads(line) for line in Path(log.name).read_text().splitlines()]
    for event in events:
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


def run_under_sanitizers(targets: list[str], tally: Tally, everything: bool) -> None:
    """Runs the unit tests and fuzzers under ASan and UBSan, and those of threads under TSan too.

    With `everything`, the host's system tests run under ASan and UBSan, and so does their daemon.
    """
    wanted = f"tests(set({' '.join(targets)}))"
    threads = f"attr(tags, threads, {wanted})"
    units = f"kind(cc_test, {wanted}) - attr(tags, kernel, {wanted})"
    addresses = f"{units} + {threads}"
    if everything:
        system = f"kind(cc_test, {wanted} ^ //tests/system/...)"
        addresses += f" + ({system} - attr(tags, manual, {wanted}))"
    for sanitizer, query in (("asan", addresses), ("tsan", threads)):
        found = subprocess.run(["bazel", "query", "--noshow_progress", query], check=False,
                               text=True, stdout=subprocess.PIPE)
        if found.returncode != 0:
            tally.add("failed", f"cannot list the tests for {sanitizer}; see the errors above")
        elif found.stdout:
            run_bazel(found.stdout.split(), tally, everything, sanitizer)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test")
    parser.add_argument("--all", action="store_true", help="also the tests that are tagged slow")
    parser.add_argument("targets", nargs="*", default=["//..."], metavar="TARGET")
    arguments = parser.parse_intermixed_args()
    tally = Tally()
    run_bazel(arguments.targets, tally, arguments.all)
    run_under_sanitizers(arguments.targets, tally, arguments.all)
    if not tally.counts:
        tally.add("failed", "no test was found")
    tally.show()
    return 1 if tally.counts["failed"] else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
