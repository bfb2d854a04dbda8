"""nfdump's collectors of IPFIX and sFlow."""

import collections

import lab


class Collector:
    def __init__(self, host, program, port):
        self.host = host
        (host.directory / "flows").mkdir()
        host.start(f"{program} -b 127.0.0.1 -p {port} -t 2 -w flows", "collector.out")
        lab.wait_until(lambda: host.run(f"ss -Hlun sport {port}"), "the collector")

    def totals(self, count, key, selection):
        """What it has stored so far. `count` and `key` are in nfdump's format."""
        totals = collections.Counter()
        for path in self.host.directory.glob("flows/nfcapd.2*"):
            command = f"nfdump -qN6 -r {path} -o 'fmt:{count} {key}' '{selection}'"
            for number, *words in map(str.split, self.host.run(command).splitlines()):
                if number.isdigit():
                    totals[" ".join(words)] += int(number)
        return totals
