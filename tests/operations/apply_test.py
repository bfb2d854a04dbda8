"""flowtier apply."""

import pathlib
import re

from node import Node, lab

FILE = """\
bridges:
  br0:
    mac-ageing: 60
    ports:
      p1: {tag: 10, labels: {vm: a}}
      p2:
        tag: 10
        queues:
          - 1,max=10mbit
    meters:
      - meter=1,pktps,band=type=drop,rate=1000
    groups:
      - group_id=1,type=all,bucket=output:p2
    rules: |
      # Only ARP is limited.
      priority=9,arp,in_port=p1 actions=meter:1,group:1
      priority=0 actions=normal
"""


class Apply(lab.Case):
    def setUp(self):
        super().setUp()
        self.node = Node(self.scope)

    def apply(self, text, flags=""):
        return self.node.cli(f"apply {flags} -", text)

    def test_waits_for_devices_and_changes_nothing_the_second_time(self):
        self.assertEqual(self.apply(FILE), "7 added, 0 changed, 0 removed, 0 unchanged")
        first = self.node.plug(1)
        self.node.plug(2)
        first.await_ping("10.0.0.2")
        revision = self.node.json("status")["revision"]
        for text in FILE, "\ufeff" + FILE.replace("\n", "\r\n"), "---\n" + FILE + "...\n":
            self.assertEqual(self.apply(text), "0 added, 0 changed, 0 removed, 7 unchanged")
        self.assertEqual(self.node.json("status")["revision"], revision)

    def test_a_dry_run_shows_the_difference_and_makes_none(self):
        self.apply(FILE)
        before = self.node.cli("state export")
        changed = FILE.replace("priority=9", "priority=8").replace("{tag: 10,", "{tag: 11,")
        lines = self.apply(changed, "--dry-run").splitlines()
        self.assertEqual(
            [re.sub(r" \{.*(\"tag\":\d+).*|,arp.*", r" \1", line).strip() for line in lines],
            [
                '- br0: port p1 "tag":10',
                '+ br0: port p1 "tag":11',
                "+ br0: rule table=0, priority=8",
                "- br0: rule table=0, priority=9",
                "1 added, 1 changed, 1 removed, 5 unchanged",
                "(dry run: nothing was written)",
            ],
        )
        self.assertEqual(self.node.cli("state export"), before)

    def test_touches_only_its_own_owners_entities(self):
        self.node.cli("--owner agent bridge add theirs")
        self.node.cli("--owner agent --bridge theirs port add p9 --if-absent wait")
        self.node.cli("--owner agent --bridge theirs rule add in_port=2,actions=drop")
        before = self.node.cli("state export")
        self.apply("bridges: {theirs: {ports: {p1: }, rules: ['in_port=p1 actions=output:p9']}}")
        self.assertIn("in_port=3 actions=output:1", self.node.cli("--bridge theirs rule list"))
        self.assert_fails("<stdin>:1: ", self.apply, "bridges: {theirs: {ports: {p9: }}}")
        self.assertIn("2 removed", self.apply("bridges: {}"))
        self.assertEqual(self.node.cli("state export"), before)

    def test_a_setting_of_the_default_bridge_goes_with_its_line(self):
        self.apply("bridges: {default: {multicast-snooping: strict}}")
        self.assertIn("SNOOPING_STRICT", self.node.cli("state export"))
        self.assertIn("1 changed", self.apply("bridges: {default: }"))
        self.assertNotIn("SNOOPING_STRICT", self.node.cli("state export"))

    def test_ports_keep_their_numbers_and_may_swap_them(self):
        self.apply("bridges: {br0: {ports: {p1: , p2: }}}")
        self.apply("bridges: {br0: {ports: {p0: , p2: , p1: }}}")
        self.assertEqual(self.node.port_names(), ["p1", "p2", "p0"])
        self.apply("bridges: {br0: {ports: {p0: , p1: {number: 2}, p2: {number: 1}}}}")
        self.assertEqual(self.node.port_names(), ["p2", "p1", "p0"])

    def test_an_error_names_its_line_and_changes_nothing(self):
        self.apply(FILE)
        before = self.node.cli("state export")
        for old, new, words in [
            (
                "mac-ageing",
                "mac-aging",
                ":3: unknown option 'mac-aging'; did you mean 'mac-ageing'",
            ),
            ("{tag: 10,", "{tag: 5000,", ":5: --tag: '5000' is not a VLAN"),
            ("p2:\n", "p1:\n", ":6: 'p1' is given twice"),
            ("        tag: 10", "\ttag: 10", ":7: it is indented with a tab"),
            ("        tag: 10", "        tag:\u00a010", ":7: it has a no-break space"),
            (FILE, f"```yaml\n{FILE}```\n", ":1: ``` is Markdown"),
            ("10mbit", "10", ":6: --queue: "),
            ("rate=1000", "rate=0", ":11: "),
            ("output:p2", "output:p3", ":13: "),
            ("meter:1,", "meter:2,", ":16: bridge 'br0' has no meter 2"),
            ("=normal", "=nromal", ":17: "),
            ("rules: |", "rules: >", ":14: `>` would join the lines"),
            ("priority=9,arp,in_port=p1", "priority=0", ":17: line 16 has a rule with the same"),
            (
                "    groups:",
                "      - meter=1,kbps,band=type=drop,rate=9\n    groups:",
                ":12: meter 1",
            ),
            (FILE, "", "has no bridges"),
            (FILE, "bridges:\n", "has no bridges"),
            (FILE, FILE + "---\n" + FILE, ":19: the file may have only one document"),
        ]:
            with self.subTest(new):
                self.assert_fails(words, self.apply, FILE.replace(old, new))
        self.assertEqual(self.node.cli("state export"), before)

    def test_the_manuals_file_is_sound(self):
        page = pathlib.Path("docs/host-file.md").read_text()
        text = page.split("```yaml\n")[1].split("```")[0]
        self.assertRegex(self.apply(text, "--dry-run"), r"\n1\d added, 0 changed")


lab.main()
