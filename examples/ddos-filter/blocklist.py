#!/usr/bin/env python3
"""Makes up a blocklist, and writes three files into a directory: `rules`, the `probes` for
probe.py, and what it should then print, as `expected`.

usage: blocklist.py DIRECTORY
"""

import ipaddress
import pathlib
import random
import sys

BLOCKED = 100_000
PROBES = 1_000  # From blocked addresses, and as many from others.
SERVER = "10.0.0.1"


def main(directory: pathlib.Path) -> None:
    numbers = random.Random(1).sample(range(11 << 24, 127 << 24), BLOCKED + PROBES)
    addresses = [ipaddress.IPv4Address(number) for number in numbers]
    blocked, others = addresses[:BLOCKED], addresses[BLOCKED:]
    (directory / "rules").write_text("".join(
        f"table=1,ip,nw_src={source} actions=drop\n" for source in blocked))
    (directory / "probes").write_text("".join(
        f"{source} {SERVER}\n" for source in sorted(blocked[:PROBES] + others)))
    (directory / "expected").write_text("".join(sorted(
        f"{SERVER} > {source} on eth0 for 02:00:00:00:00:02 with TTL 64\n" for source in others)))


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
