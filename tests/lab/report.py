"""Runs a script's unittest cases, and filters and reports them as googletest does."""

import fnmatch
import os
import sys
import unittest
from xml.etree import ElementTree


def name_of(case):
    return ".".join(case.id().split(".")[-2:])


def is_wanted(case):
    patterns = os.environ.get("TESTBRIDGE_TEST_ONLY") or os.environ.get("GTEST_FILTER", "*")
    wanted, _, unwanted = patterns.partition("-")

    def matches(choices):
        return any(fnmatch.fnmatchcase(name_of(case), choice) for choice in choices.split(":"))

    return matches(wanted or "*") and not matches(unwanted)


def main():
    cases = [case for group in unittest.defaultTestLoader.loadTestsFromName("__main__")
             for case in group if is_wanted(case)]
    result = unittest.TextTestRunner(verbosity=2).run(unittest.TestSuite(cases))
    outcomes = {case: "skipped" for case, _ in result.skipped}
    for case, _ in result.failures + result.errors:
        outcomes[getattr(case, "test_case", case)] = "failure"  # A subtest stands for its test.
    if result.testsRun < len(cases):  # Their class could not be set up.
        outcomes |= dict.fromkeys(cases, "failure")

    report = ElementTree.Element("testsuite")
    for case in cases:
        group, name = name_of(case).split(".")
        element = ElementTree.SubElement(report, "testcase", classname=group, name=name)
        if case in outcomes:
            element.set("result", outcomes[case])
            ElementTree.SubElement(element, outcomes[case])
    if "XML_OUTPUT_FILE" in os.environ:
        ElementTree.ElementTree(report).write(os.environ["XML_OUTPUT_FILE"])
    sys.exit(not result.wasSuccessful())
