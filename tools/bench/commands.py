"""Times each command and Python call, on an empty switch and then on a full one.

`./dev bench commands` runs it, as the first process of network and PID namespaces of its own.
"""

import argparse
import collections
import contextlib
import functools
import ipaddress
import os
import pathlib
import re
import shlex
import socket
import statistics
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator

from flowtier import Switch, match, output, v1

Step = Callable[[], object]
Times = dict[str, float]

# Each line leaves the switch as it found it, so it can be repeated.
COMMANDS = """
status
bridge list
bridge add spare; bridge del spare
port list
port show p1
port add spare; port set spare --tag 5; port del spare
port add tun --type vxlan --remote 192.0.2.9; port del tun
port set p2 --police 1gbit; port set p2 --police none
port set p2 --max-rate 1gbit; port set p2 --max-rate none
rule add table=9,arp,actions=drop; rule del --strict table=9,arp
rule add table=9,tcp,actions=drop; rule del table=9,tcp
rule add table=1,arp,actions=drop; rule del arp
rule list table=1,ip,nw_dst=10.0.0.1
rule list
--json rule list
rule load --replace --dry-run rules.txt
rule load --replace rules.txt
group add group_id=1,type=all,bucket=output:1; group list; group del 1
meter add meter=1,pktps,band=type=drop,rate=9; meter list; meter del 1
zone add zone=9,limit=9; zone list; zone del 9
mirror add mirror=1,port=p1,output=p2; mirror list; mirror del 1
export add export=1,sflow,collector=127.0.0.1,sampling=1000; export list; export del 1
conn list
--json conn list
conn list udp,nw_src=10.0.0.1
conn flush udp,nw_src=192.0.2.1
fdb list; fdb flush; mdb list
flow list --limit 10
flow list
explain in_port=p1,udp,nw_dst=10.0.0.1
top --count 1 --interval 0.1
talkers --duration 0.001
capture p1 -w /dev/null --duration 0.001
hops icmp --duration 0.001
doctor p1
doctor
state export
state import state.txt
--owner cli apply --dry-run host.yaml
--owner cli apply host.yaml
"""


def cli(line: str, path: str = os.devnull) -> None:
    with open(path, "w") as out:
        command = [os.environ["FLOWTIER"], *shlex.split(line)]
        result = subprocess.run(command, stdout=out, stderr=subprocess.PIPE, text=True, check=False)
    # `doctor` fails for what it finds.
    if result.returncode != 0 and not (line.startswith("doctor") and not result.stderr):
        raise SystemExit(f"{line}: {result.stderr}")


def exhaust(items: Iterable[object]) -> None:
    collections.deque(items, maxlen=0)


def steps(switch: Switch) -> Iterator[dict[str, Step]]:
    for line in COMMANDS.strip().splitlines():
        yield {each: functools.partial(cli, each) for each in line.split("; ")}
    rule = v1.Rule(table=9, match=match(in_port="p1"), actions=[output("p2")])
    yield {"upsert()": lambda: switch.upsert(rule), "delete()": lambda: switch.delete(rule)}
    yield {"parse()": lambda: switch.parse("in_port=p1 actions=p2")}
    yield {"status()": switch.status, "explain()": lambda: switch.explain(match(in_port="p1"))}
    yield {"ports()": lambda: exhaust(switch.ports())}
    yield {"rules()": lambda: exhaust(switch.rules())}
    yield {"connections()": lambda: exhaust(switch.connections())}
    yield {"flush_connections()": lambda: switch.flush_connections(v1.ConnectionSelector(zone=9))}
    yield {"watch()": lambda: next(switch.watch(snapshot=False))}
    text = pathlib.Path("rules.txt").read_text()
    yield {"reconcile()": lambda: switch.reconcile([text], [v1.ENTITY_KIND_RULE])}


def seconds(step: Step) -> float:
    start = time.monotonic()
    step()
    return time.monotonic() - start


def measure(switch: Switch, only: str) -> Times:
    """The median of five, or of fewer for what takes over a second."""
    times = collections.defaultdict(list)
    for group in steps(switch):
        if not any(re.search(only, name) for name in group):
            continue
        start = time.monotonic()
        for _ in range(5):
            for name, step in group.items():
                times[name].append(seconds(step))
            if time.monotonic() - start > 2:
                break
    return {name: statistics.median(each) for name, each in times.items()}


def address(number: int) -> ipaddress.IPv4Address:
    return ipaddress.IPv4Address("10.0.0.0") + number


def configure(ports: int, rules: int) -> None:
    lines = ["in_port=1,udp actions=ct(commit,zone=1),goto_table:1"] + [
        f"table=1,ip,nw_dst={address(number)} actions=output:{2 + number % (ports - 1)}"
        for number in range(rules)
    ]
    pathlib.Path("rules.txt").write_text("\n".join(lines))
    pathlib.Path("host.yaml").write_text(
        "zones: ['zone=1,udp_unreplied=3600']\nbridges:\n  default:\n    ports:\n"
        + "".join(f"      p{number}: {{number: {number}}}\n" for number in range(1, ports + 1))
        + "    rules: |\n"
        + "".join(f"      {line}\n" for line in lines)
    )
    cli("--owner cli apply host.yaml")
    cli("state export", "state.txt")


def open_connections(switch: Switch, count: int) -> None:
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sender:
        sender.bind(("far-p1", 0))
        for number in range(count):
            ip = bytes.fromhex("4500002e 00000000 40110000")
            ip += address(number).packed + address(number % 1000).packed
            checksum = 0xFFFF - sum(struct.unpack("!10H", ip)) % 0xFFFF
            ip = ip[:10] + checksum.to_bytes(2) + ip[12:]
            udp = struct.pack("!4H18x", 1000, 2000, 26, 0)
            sender.send(bytes.fromhex("020000000002 020000000001 0800") + ip + udp)
            if number % 100 == 0 and number < 10_000:  # While their flows are new.
                time.sleep(0.01)
    if (found := switch.status().connections) != count:
        raise SystemExit(f"{found} of {count} connections have opened")


def add_devices(names: Iterable[str]) -> None:
    lines = [f"link add {name} type veth peer far-{name}\nlink set far-{name} up" for name in names]
    subprocess.run(["ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench commands")
    parser.add_argument("--ports", type=int, default=1000)
    parser.add_argument("--rules", type=int, default=1_000_000)
    parser.add_argument("--connections", type=int, default=250_000)
    parser.add_argument("--only", default="", help="a regular expression for what to time")
    size = parser.parse_args()
    if os.getpid() != 1:
        parser.error("run it with ./dev bench commands")
    pathlib.Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        server = os.environ["FLOWTIER_SERVER"] = f"unix:{directory}/api.sock"
        command = [os.environ["FLOWTIERD"], "--listen", server, "--state-dir", "state"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as daemon:
            try:
                switch = Switch("cli", server)
                switch.stub.GetStatus(v1.GetStatusRequest(), wait_for_ready=True, timeout=60)
                add_devices(["spare", "p1", "p2"])
                configure(ports=2, rules=0)
                empty = measure(switch, size.only)
                add_devices(f"p{number}" for number in range(3, size.ports + 1))
                configure(size.ports, size.rules)
                open_connections(switch, size.connections)
                full = measure(switch, size.only)
                full["teardown"] = seconds(lambda: cli("teardown"))
            finally:
                daemon.terminate()
    print(f"{'FULL, MS':>10} {'EMPTY, MS':>10}  COMMAND")
    for name in sorted(full, key=full.__getitem__, reverse=True):
        before = f"{empty[name] * 1000:.1f}" if name in empty else ""
        print(f"{full[name] * 1000:10.1f} {before:>10}  {name}")


if __name__ == "__main__":
    main()
